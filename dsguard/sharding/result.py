"""What `shard` did, or would do."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal

from dsguard.manifest import Dropped, Manifest, Shard


@dataclass(frozen=True)
class SplitSummary:
    split: str | None
    # What was inferred about the source, and what decided the number of shards.
    inferred: str
    reason: str
    # Of the largest shard: its uncompressed payload, and the elements of all its arrays (0 if some vary).
    nbytes: int
    elements: int


@dataclass(frozen=True)
class ShardResult:
    output: str
    status: Literal["planned", "written", "already-written"]
    manifest: Manifest = field(repr=False)
    summaries: list[SplitSummary] = field(default_factory=list, repr=False)
    # How many shards an interrupted run had finished.
    resumed: int = 0

    @property
    def records(self) -> int:
        return self.manifest.records

    @property
    def shards(self) -> list[Shard]:
        return self.manifest.shards

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self.output, shard.path) for shard in self.shards]

    @property
    def dropped(self) -> list[Dropped]:
        return self.manifest.dropped

    @property
    def notes(self) -> list[str]:
        return self.manifest.notes

    def to_dict(self) -> dict[str, Any]:
        own = {"ok": True, "output": self.output, "status": self.status, "resumed": self.resumed}
        return self.manifest.to_dict() | own | {"plan": [vars(summary) for summary in self.summaries]}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
