"""An array and the way to its rows. All of it can be pickled, and imports no heavy library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from dsguard import text
from dsguard.formats.arrays.session import Session
from dsguard.model.columns import Array, Column, Indices, Mask
from dsguard.model.finding import UNCHECKED, Finding, Severity
from dsguard.model.records import Role

type Shape = tuple[int, ...]
type DType = np.dtype[Any]

UNWRITTEN = "rows-unwritten"


@dataclass(frozen=True)
class Fault:
    """What is wrong with some rows of an array."""

    rule: str
    severity: Severity
    message: str

    @property
    def loses_rows(self) -> bool:
        return self.rule != UNWRITTEN

    def about(self, array: str | None, record: int | None = None, count: int | None = None) -> Finding:
        return Finding(self.rule, self.severity, self.message, record=record, count=count, array=array)


def damage(message: str) -> Fault:
    return Fault("container-corrupt", "error", message)


def cut_off(size: int, expected: int) -> str:
    missing = f"{text.size(expected - size)} of {text.size(expected)} missing"
    return f"is cut off: {missing} ({100 * (expected - size) / expected:.3g}%); download or copy it again"


def unreadable(message: str) -> Fault:
    return Fault(UNCHECKED, "warning", message)


NEVER_WRITTEN = Fault(UNWRITTEN, "error", "was never written, and reads as the fill value")
PARTLY_WRITTEN = Fault(UNWRITTEN, "warning", "was written only in part; the rest reads as the fill value")
CUT_OFF = damage("lies past the point where the file is cut off")


@dataclass(frozen=True)
class Gap:
    """Runs of rows that the headers already show to be faulty. The runs are in order, and apart."""

    fault: Fault
    starts: Indices
    stops: Indices

    @classmethod
    def run(cls, fault: Fault, start: int, stop: int) -> Gap:
        return cls.of(fault, np.array([start]), np.array([stop]))

    @classmethod
    def of(cls, fault: Fault, starts: Indices, stops: Indices) -> Gap:
        """From runs in any order, which may be empty or overlap."""
        order = np.flatnonzero(starts < stops)
        order = order[np.argsort(starts[order])]
        starts, stops = starts[order], np.maximum.accumulate(stops[order])
        opens = np.ones(len(starts), bool)
        opens[1:] = starts[1:] > stops[:-1]
        return cls(fault, starts[opens], stops[np.roll(opens, -1)])

    @classmethod
    def union(cls, gaps: Sequence[Gap]) -> Gap:
        starts, stops = np.concatenate([[gap.starts, gap.stops] for gap in gaps], axis=1)
        return cls.of(gaps[0].fault, starts, stops)

    @classmethod
    def outside(cls, fault: Fault, starts: Indices, stops: Indices, rows: int) -> Gap:
        """All rows but those of the given runs."""
        inside = cls.of(fault, starts, stops)
        return cls.of(fault, np.append(0, inside.stops), np.append(inside.starts, rows))

    @property
    def rows(self) -> int:
        return int((self.stops - self.starts).sum())

    def covers(self, rows: Indices) -> Mask:
        return np.searchsorted(self.starts, rows, "right") > np.searchsorted(self.stops, rows, "right")

    def within(self, rows: range) -> Gap:
        near = slice(
            np.searchsorted(self.stops, rows.start, "right"), np.searchsorted(self.starts, rows.stop)
        )
        return Gap(self.fault, self.starts[near].clip(rows.start), self.stops[near].clip(None, rows.stop))


@dataclass
class Rows:
    """Rows as read: Blobs, or an array of `cell` elements. A faulty row holds anything."""

    column: Column
    faults: dict[Fault, Mask] = field(default_factory=dict)

    def blame(self, fault: Fault, rows: slice | Indices | Mask) -> None:
        if fault not in self.faults:
            self.faults[fault] = np.zeros(len(self.column), bool)
        self.faults[fault][rows] = True


def cell(itemsize: int) -> DType:
    """A type that NumPy copies quickly and bit for bit."""
    return np.dtype(f"u{itemsize}" if itemsize in (1, 2, 4, 8) else f"V{itemsize}")


class Source(ABC):
    """Where an array's rows lie, and how to get them."""

    @property
    def band(self) -> int:
        """How many rows have to be decoded together."""
        return 1

    @property
    def seekable(self) -> bool:
        """Whether a row costs no more than its own bytes to read."""
        return False

    @abstractmethod
    def read(self, session: Session, rows: Indices) -> Rows:
        """Any rows in any order, but none that a gap has lost."""

    def sizes(self, session: Session, rows: Indices) -> Indices | None:
        """The sizes of values of varying length, if they can be had without the values."""
        return None

    def within(self, rows: range) -> Source:
        """A source for just these rows, which may be smaller to send to a worker."""
        return self

    def flattened(self) -> tuple[Source, Shape] | None:
        """The values that are really stored, in any order, as an array of modest rows."""
        return None


class Packing(Enum):
    """What the Blobs hold, for an array whose rows vary in length."""

    TEXT = auto()
    NUMBERS = auto()
    NESTED = auto()


@dataclass(frozen=True)
class StoredArray:
    name: str
    shape: Shape
    # Of an element, or of the numbers in a value of varying length.
    dtype: DType
    # As ArrayInfo.dtype.
    kind: str
    # None if no row can be read; a gap then says why.
    source: Source | None
    gaps: tuple[Gap, ...] = ()
    packing: Packing | None = None
    filters: tuple[str, ...] = ()
    touched: int | None = None
    # One element of what unwritten rows read as, if not zero.
    fill: bytes = b""
    # The rest is found by `parts`.
    role: Role = Role.ARRAY
    mean_value_bytes: int = 16

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_bytes(self) -> int:
        return self.mean_value_bytes if self.packing else prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def has_unwritten_rows(self) -> bool:
        return any(gap.fault.rule == UNWRITTEN for gap in self.gaps)

    @property
    def stored_dtype(self) -> DType:
        """Structures travel as plain bytes, since NumPy does not copy their padding."""
        return np.dtype(f"V{self.dtype.itemsize}") if self.dtype.kind == "V" else self.dtype

    def filled(self, count: int) -> Array:
        """Unwritten rows, which take no memory."""
        element = np.frombuffer(self.fill or bytes(self.dtype.itemsize), cell(self.dtype.itemsize))
        return np.broadcast_to(element[0], (count, *self.shape[1:]))

    def within(self, rows: range) -> StoredArray:
        if len(rows) == self.rows:
            return self
        gaps = tuple(gap for whole in self.gaps if (gap := whole.within(rows)).rows)
        return replace(self, source=self.source and self.source.within(rows), gaps=gaps)


@dataclass(frozen=True)
class RecordRows:
    """A span of records: the same rows of every array of a row set."""

    arrays: tuple[StoredArray, ...]
    rows: range | Indices


@dataclass(frozen=True)
class SideRows:
    """A span of data outside the records."""

    pieces: tuple[tuple[StoredArray, range], ...] = ()
    # Arrays of one group that each hold a single string of bytes, such as an image file.
    values: tuple[StoredArray, ...] = ()

    @cached_property
    def by_name(self) -> dict[str, StoredArray]:
        return {array.name: array for array, _ in self.pieces}


@dataclass(frozen=True)
class Layout:
    """A part's row set, and what a copy of it leaves out."""

    arrays: tuple[StoredArray, ...]
    # Whether the user named the arrays.
    chosen: bool
    # The arrays of other row sets and splits, and other arrays that cannot be read in full.
    left_out: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
