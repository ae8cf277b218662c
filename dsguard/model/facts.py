"""What one pass learns about every record, in columns. Rules see this and never the data."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from functools import lru_cache
from typing import Any

import numpy as np
from isal import isal_zlib

from dsguard.model.columns import Array, Blobs, Indices
from dsguard.model.finding import Finding


class State(IntEnum):
    FINE = 0
    FAULTY = 1  # read, with an error of its own
    LOST = 2  # damage keeps it from being read
    UNCHECKED = 3


class Fact(StrEnum):
    """A column is there only if some record has that fact. The others hold 0, or NaN for a label."""

    STATE = "state"
    SIZE = "size"  # uncompressed bytes
    OFFSET = "offset"  # where it starts in its file
    DIGEST = "digest"  # of the inputs without the labels, so equal across formats
    LABEL = "label"  # float64: a single label, or the class of a one-hot row
    HEIGHT = "height"  # this and the next four: of the first image, encoded or raw
    WIDTH = "width"
    CHANNELS = "channels"
    BITS = "bits"  # per channel
    ENCODING = "encoding"  # an index into sniff.ENCODINGS; 0 for raw pixels
    FORM = "form"  # a key of Facts.forms


# Followed by an array's name: a uint8 column with the size of each row's largest finite value v.
# 0 is unknown, 1 is a row of zeros, and otherwise 2^(m - 129) <= |v| < 2^(m - 128), clipped to 2..255.
MAGNITUDE = "magnitude:"


@dataclass(frozen=True)
class Probe:
    """Values of an evenly spaced sample of the records: a line of label values, or an array's row mean."""

    is_label: bool
    records: Indices
    values: Array


@dataclass(frozen=True)
class PackedKeys:
    """The keys of a run of records, compressed, since few of them are ever looked at."""

    first: int
    count: int
    data: bytes

    @classmethod
    def of(cls, keys: Blobs) -> PackedKeys:
        plain = keys.sizes.astype("<i4").tobytes() + keys.copy().buffer.tobytes()
        return cls(0, len(keys), isal_zlib.compress(plain, 1))

    def unpack(self) -> Blobs:
        plain = np.frombuffer(isal_zlib.decompress(self.data), np.uint8)
        return Blobs.end_to_end(plain[4 * self.count :], plain[: 4 * self.count].view("<i4").astype(np.int64))


_unpacked = lru_cache(maxsize=4)(PackedKeys.unpack)


@dataclass
class Facts:
    count: int = 0
    columns: dict[str, Array] = field(default_factory=dict)
    # Which fields a record has and their shapes, in words: "data (3, 8, 8), label".
    forms: dict[int, str] = field(default_factory=dict)
    probes: dict[str, Probe] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    keys: list[PackedKeys] = field(default_factory=list)

    def get(self, fact: str) -> Array | None:
        return self.columns.get(fact)

    def __getitem__(self, fact: str) -> Array:
        """The column, which may be read-only. Blanks if no record has that fact."""
        if fact in self.columns:
            return self.columns[fact]
        return _even(_blank(fact, np.dtype(np.uint8)), self.count)

    def key(self, record: int) -> str | None:
        """The record's own name, if it has one. Quick for records in ascending order."""
        before = bisect_right(self.keys, record, key=lambda keys: keys.first)
        if not before or record >= (run := self.keys[before - 1]).first + run.count:
            return None
        return _unpacked(run).text(record - run.first) or None

    def take(self, records: Indices) -> Facts:
        """The columns and single-record findings of some distinct records, in a new order."""
        moved = np.full(self.count, -1)
        moved[records] = np.arange(len(records))
        placed = ((f, int(moved[f.record])) for f in self.findings if f.record is not None)
        return Facts(
            len(records),
            {fact: _taken(column, records) for fact, column in self.columns.items()},
            findings=[replace(finding, record=record) for finding, record in placed if record >= 0],
        )

    def __getstate__(self) -> dict[str, Any]:
        """A column that holds one value throughout travels as that value."""
        columns = {fact: c[0] if _is_even(c) else c for fact, c in self.columns.items()}
        return vars(self) | {"columns": columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.columns = {fact: c if c.ndim else _even(c, self.count) for fact, c in state["columns"].items()}


def _is_even(column: Array) -> bool:
    if len(column) < 2 or column[0] != column[-1]:
        return False
    return column.strides == (0,) or bool((column == column[0]).all())


def _even(value: np.generic, count: int) -> Array:
    """A read-only column that takes no memory."""
    return np.ndarray(count, value.dtype, value.tobytes(), strides=(0,))


def _taken(column: Array, records: Indices) -> Array:
    return _even(column[0], len(records)) if _is_even(column) else column[records]


def _blank(fact: str, dtype: np.dtype[np.generic]) -> np.generic:
    return np.float64(np.nan) if fact == Fact.LABEL else dtype.type(0)


def join(pieces: Sequence[Facts]) -> Facts:
    """Put facts end to end. It takes the columns out of the pieces, so that none is held twice."""
    firsts = np.cumsum([0, *(piece.count for piece in pieces)]).tolist()
    placed = list(zip(firsts, pieces, strict=False))
    whole = Facts(firsts[-1])
    for fact in dict.fromkeys(fact for piece in pieces for fact in piece.columns):
        columns = [(first, piece.columns.pop(fact)) for first, piece in placed if fact in piece.columns]
        whole.columns[fact] = _join_columns(fact, columns, whole.count)
    for name in dict.fromkeys(name for piece in pieces for name in piece.probes):
        whole.probes[name] = _join_probes([(at, p.probes[name]) for at, p in placed if name in p.probes])
    for first, piece in placed:
        whole.forms |= piece.forms
        whole.findings += [finding.shifted(first) for finding in piece.findings]
        whole.keys += [replace(keys, first=keys.first + first) for keys in piece.keys]
    return whole


def _join_columns(fact: str, placed: list[tuple[int, Array]], count: int) -> Array:
    sample = placed[0][1]
    if len(sample) == count:
        return sample
    is_covered = count == sum(len(column) for _, column in placed)
    if is_covered and all(c.strides == (0,) and len(c) and c[0] == sample[0] for _, c in placed):
        return _even(sample[0], count)
    dtype = np.result_type(*{column.dtype for _, column in placed})
    whole = np.empty(count, dtype) if is_covered else np.full(count, _blank(fact, dtype))
    for first, column in placed:
        whole[first : first + len(column)] = column
    return whole


def _join_probes(placed: list[tuple[int, Probe]]) -> Probe:
    width = min(probe.values.shape[1] for _, probe in placed)
    return Probe(
        placed[0][1].is_label,
        np.concatenate([probe.records + first for first, probe in placed]),
        np.concatenate([probe.values[:, :width] for _, probe in placed]),
    )
