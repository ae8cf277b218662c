"""A dataset: the parts that a loader reads as one sequence, and what is known about their records."""

import os
from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

from dsguard.model.facts import Fact, Facts, State
from dsguard.model.parts import Part


@dataclass(eq=False)
class Dataset:
    # A file, a folder, a source list, or a brace or glob pattern for sibling shards.
    path: str
    format: str
    # In lower case, as the data names it: "train", "valid", "fold2". See model.splits.
    split: str | None
    parts: list[Part] = field(repr=False)
    # What to pass on a command line to get this dataset again.
    sources: tuple[str, ...] = ()
    # Datasets are compared with each other only within one family. Shards and their source differ in it.
    family: str = ""
    facts: Facts = field(default_factory=Facts, repr=False)
    # The first record of each part, then the total.
    bounds: list[int] = field(default_factory=lambda: [0], repr=False)

    @property
    def records(self) -> int:
        return self.bounds[-1]

    @property
    def checked(self) -> int:
        return self.records - int(np.count_nonzero(self.facts[Fact.STATE] == State.UNCHECKED))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.parts[0].classes

    @property
    def batched(self) -> bool:
        return any(part.batched for part in self.parts)

    def locate(self, record: int) -> tuple[int, int]:
        """The index of the part that holds a record, and the record's position in that part."""
        index = min(bisect_right(self.bounds, record), len(self.parts)) - 1
        return index, record - self.bounds[index]

    def name(self, record: int) -> tuple[str, str | None]:
        """The file that holds a record, and its key. Quick for records in ascending order."""
        index, position = self.locate(record)
        part = self.parts[index]
        if part.loose is not None and position < len(part.loose.names):
            key = os.fsdecode(bytes(part.loose.names.at(position)))
            return os.path.join(part.loose.root, key), key
        return part.path, self.facts.key(record)
