"""Many records' values as a few arrays, so that no step needs a Python object per record."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Bytes = NDArray[np.uint8]
type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]

MISSING = -1
# Up to this size, indexing every byte is quicker than slicing every value.
SHORT_VALUE = 32
# Above this size, slicing a value costs nothing beside copying it.
LONG_VALUE = 1 << 20
BLOCK_ROWS = 1 << 16


@dataclass(frozen=True, slots=True)
class Blobs:
    """Byte strings that lie anywhere in one buffer. A size of MISSING marks an absent value."""

    buffer: Bytes
    starts: Indices
    sizes: Indices

    @classmethod
    def of(cls, values: Iterable[bytes | memoryview | None]) -> Blobs:
        listed = list(values)
        sizes = np.array([MISSING if value is None else len(value) for value in listed], np.int64)
        return cls.end_to_end(np.frombuffer(b"".join(filter(None, listed)), np.uint8), sizes)

    @classmethod
    def of_text(cls, values: Iterable[str]) -> Blobs:
        return cls.of(value.encode("utf-8", "surrogateescape") for value in values)

    @classmethod
    def end_to_end(cls, buffer: Bytes, sizes: Indices) -> Blobs:
        taken = np.maximum(sizes, 0)
        return cls(buffer, np.cumsum(taken) - taken, sizes)

    @classmethod
    def absent(cls, count: int) -> Blobs:
        return cls.end_to_end(np.empty(0, np.uint8), np.full(count, MISSING))

    @classmethod
    def concatenate(cls, pieces: Sequence[Blobs]) -> Blobs:
        pieces = [piece.trimmed() for piece in pieces]
        bases = np.cumsum([0, *(len(piece.buffer) for piece in pieces[:-1])])
        return cls(
            np.concatenate([piece.buffer for piece in pieces]),
            np.concatenate([piece.starts + base for piece, base in zip(pieces, bases, strict=True)]),
            np.concatenate([piece.sizes for piece in pieces]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[memoryview]:
        """Views of the values; an absent one reads as empty."""
        ends = self.starts + np.maximum(self.sizes, 0)
        return map(self.buffer.data.__getitem__, map(slice, self.starts.tolist(), ends.tolist(), strict=True))

    def __getitem__(self, rows: slice | Indices | Mask) -> Blobs:
        """Some of the values, still in the same buffer."""
        return Blobs(self.buffer, self.starts[rows], self.sizes[rows])

    def at(self, row: int) -> memoryview:
        start = int(self.starts[row])
        return self.buffer.data[start : start + max(int(self.sizes[row]), 0)]

    def text(self, row: int) -> str:
        return str(self.at(row), "utf-8", "surrogateescape")

    def texts(self) -> list[str]:
        return [str(value, "utf-8", "surrogateescape") for value in self]

    @property
    def present(self) -> Mask:
        return self.sizes >= 0

    @property
    def nbytes(self) -> int:
        return int(np.maximum(self.sizes, 0).sum())

    def trimmed(self) -> Blobs:
        """The same values, in a buffer that is not mostly other things."""
        return self.copy() if 2 * self.nbytes < len(self.buffer) else self

    def copy(self) -> Blobs:
        """The same values, end to end in a writable buffer of their own."""
        packed = Blobs.end_to_end(self.buffer, self.sizes)
        if len(self) and 0 < (size := int(self.sizes.min())) == self.sizes.max() <= LONG_VALUE:
            values = everywhere(self.buffer, f"V{size}")[self.starts]
            return Blobs(values.view(np.uint8), packed.starts, self.sizes)
        if len(self) and self.sizes.max() <= SHORT_VALUE:
            shifts = np.repeat(self.starts - packed.starts, np.maximum(self.sizes, 0))
            return Blobs(self.buffer[shifts + np.arange(len(shifts))], packed.starts, self.sizes)
        joined = bytearray().join(self)
        # Otherwise every later value would silently shift.
        assert len(joined) == self.nbytes, "a value lies outside its buffer"
        return Blobs(np.frombuffer(joined, np.uint8), packed.starts, self.sizes)


# An array has one row per record and no Python objects. It is compared by its bytes, so a
# structured type with padding must travel as plain bytes (a void or uint8 view).
type Column = Array | Blobs
type Columns = dict[str, Column]


def index_type(count: int) -> type[np.signedinteger[Any]]:
    """For positions that are kept for every record. Widen them before any arithmetic."""
    return np.int32 if count < 2**31 else np.int64


def blocks(count: int) -> Iterator[slice]:
    """Work on a long column goes block by block, so that its temporaries stay in the processor's cache."""
    return (slice(first, min(first + BLOCK_ROWS, count)) for first in range(0, count, BLOCK_ROWS))


def row_bytes(rows: Array) -> Bytes:
    """An array as one line of bytes per row."""
    flat = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
    return flat.reshape(len(rows), len(flat) // max(len(rows), 1))


def as_blobs(column: Column) -> Blobs:
    """Each record's bytes."""
    if isinstance(column, Blobs):
        return column
    lines = row_bytes(column)
    count, width = lines.shape
    return Blobs(lines.reshape(-1), np.arange(count) * width, np.full(count, width))


def everywhere(buffer: Bytes, dtype: str | np.dtype[np.generic]) -> Array:
    """A view with a value starting at every byte."""
    return np.ndarray(len(buffer) - np.dtype(dtype).itemsize + 1, dtype, buffer.data, strides=(1,))


def row_sizes(column: Column) -> Indices:
    if isinstance(column, Blobs):
        return np.maximum(column.sizes, 0)
    return np.full(len(column), column[:1].nbytes)


def runs(mask: Mask) -> list[tuple[int, int]]:
    """The (first, count) of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [(first, stop - first) for first, stop in edges.tolist()]
