"""What a survey learns about a .rec file, as spans and parts carry it."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from dsguard.model.columns import Array, Indices

# The one stored column: whole payloads.
RECORD = "record"


class Labels(Enum):
    NONE = "none"  # the payloads have no header
    NUMBERS = "numbers"
    DETECTION = "detection"
    IDENTITY = "identity"  # InsightFace: only the first value counts


@dataclass(frozen=True)
class Payloads:
    """What the records hold."""

    images: bool
    labels: Labels
    # How many label values most records have.
    label_width: int = 1
    # In an InsightFace file, key 0 and the keys from this one on describe the images.
    # It is 1 where key 0 does not say.
    first_identity: int | None = None

    @property
    def headed(self) -> bool:
        return self.labels is not Labels.NONE


@dataclass(frozen=True)
class Entries:
    """Lines of an index, in the order of their offsets."""

    # Integers, or str objects where any key is not one.
    keys: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Array) -> Entries:
        return Entries(self.keys[rows], self.offsets[rows])

    @property
    def numbered(self) -> bool:
        return self.keys.dtype != object

    def rows_at(self, offsets: Indices) -> Indices:
        """The entry with each offset, or -1."""
        if not len(self):
            return np.full(len(offsets), -1)
        rows = np.minimum(np.searchsorted(self.offsets, offsets), len(self) - 1)
        return np.where(self.offsets[rows] == offsets, rows, -1)

    def keys_at(self, offsets: Indices) -> Array:
        """The key with each offset, or -1."""
        rows = self.rows_at(offsets)
        keys = np.full(len(rows), -1, np.int64 if self.numbered else object)
        keys[rows >= 0] = self.keys[rows[rows >= 0]]
        return keys


@dataclass(frozen=True)
class Stretch:
    """The bytes from one record's start to another's, or to the end of the file."""

    payloads: Payloads
    start: int
    stop: int
    # Whether reading the frame headers one by one beats reading everything.
    sparse: bool
    # The entries that point into it, with offsets from `start`. The last stretch has all that point further.
    entries: Entries | None
    # For each entry, the label of the InsightFace identity whose range holds its key, or NaN.
    identities: Array | None = None


@dataclass(frozen=True)
class Picked:
    payloads: Payloads
    offsets: Indices
    keys: Array | None
    expected: int


@dataclass(frozen=True)
class Tally:
    """A count of the whole file's records, to compare with the list that it was made from."""

    listing: str
    listed: int
    stretches: tuple[Stretch, ...]


@dataclass(frozen=True)
class Layout:
    payloads: Payloads
    usual_bytes: int
    # How much to read along with a picked record's header, to spare small records a second read.
    expected: int
    stretches: tuple[Stretch, ...]
    # The text of InsightFace's `property` file.
    face_property: bytes | None = None

    @cached_property
    def entries(self) -> Entries | None:
        """Of all stretches, with offsets from the start of the file."""
        each = [(s.entries, s.start) for s in self.stretches if s.entries is not None]
        if not each:
            return None
        return Entries(
            np.concatenate([entries.keys for entries, _ in each]),
            np.concatenate([entries.offsets.astype(np.int64) + start for entries, start in each]),
        )
