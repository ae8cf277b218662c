"""Record counts that are kept in JSON files beside shards, where loaders look for them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dsguard import storage
from dsguard.model.finding import Finding
from dsguard.storage import Stamp
from dsguard.text import plural

MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Tally:
    file: str
    records: int


def stated(shard: str, candidates: Sequence[str]) -> tuple[Tally, ...]:
    """What those of the candidates that exist say about a shard."""
    name = os.path.basename(shard)
    stamps = storage.store(shard).stamps(candidates)
    return tuple(
        Tally(file, counts[name])
        for file, stamp in zip(candidates, stamps, strict=True)
        if stamp and stamp.size <= MAX_BYTES and name in (counts := _counts(file, stamp))
    )


def mismatches(tallies: Sequence[Tally], records: int) -> list[Finding]:
    return [
        Finding(
            "count-mismatch",
            "error",
            f"holds {plural(records, 'record')}, but {os.path.basename(tally.file)} says {tally.records:,}",
            cause="stored-count",
        )
        for tally in tallies
        if tally.records != records
    ]


@lru_cache(maxsize=8)
def _counts(file: str, stamp: Stamp) -> dict[str, int]:
    """Each shard's count. The stamp is there to tell one version of the file from the next."""
    try:
        pairs = _pairs(os.path.basename(file), json.loads(storage.read_bytes(file)))
        return {os.path.basename(name): int(count) for name, count in pairs}
    except ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError:
        # These names are common, so a file of another shape is someone else's.
        return {}


def _pairs(name: str, document: Any) -> Iterator[tuple[str, Any]]:
    if name == "sizes.json":  # OpenCLIP
        yield from document.items()
    elif name.endswith("_stats.json"):  # img2dataset
        yield name.removesuffix("_stats.json") + ".tar", document["successes"]
    elif name == "dataset_info.json":  # TensorFlow Datasets
        for split in document["splits"]:
            lengths = split["shardLengths"]
            stem = f"{document['name']}-{split['name']}.tfrecord"
            yield from ((f"{stem}-{i:05}-of-{len(lengths):05}", count) for i, count in enumerate(lengths))
    elif "shardlist" in document:  # wids
        yield from ((shard["url"], shard["nsamples"]) for shard in document["shardlist"])
    else:  # timm
        for split in document["splits"].values():
            yield from zip(split["filenames"], split["shard_lengths"], strict=True)
