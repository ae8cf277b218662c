"""Reading and building small binary structures for many records at once."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import numpy as np

from dsguard.model.columns import MISSING, Array, Blobs, Bytes, Indices, Mask, row_bytes

LONGEST_VARINT = 10


def numbers_at(buffer: Bytes, offsets: Indices, dtype: str | np.dtype[np.generic]) -> Array:
    """The value of this type at each offset, aligned or not; arbitrary where it would leave the buffer."""
    places = len(buffer) - np.dtype(dtype).itemsize + 1
    if places <= 0:
        return np.zeros(len(offsets), dtype)
    overlapping: Array = np.ndarray(places, dtype, buffer.data, strides=(1,))
    return overlapping[np.clip(offsets, 0, places - 1)]


def varints_at(buffer: Bytes, offsets: Indices) -> tuple[Indices, Indices]:
    """Protobuf varints, and the offsets after them."""
    values, ends = np.zeros(len(offsets), np.int64), offsets.copy()
    going = np.ones(len(offsets), bool)
    for shift in range(0, 7 * LONGEST_VARINT, 7):
        byte = numbers_at(buffer, ends, "u1") * going
        values |= (byte & 0x7F).astype(np.int64) << shift
        ends += going
        going = byte >= 0x80
        if not going.any():
            break
    return values, ends


def tagged_varints(tag: int, values: Indices) -> Blobs:
    """A protobuf tag byte followed by a varint, for each value."""
    groups = values.astype(np.uint64)[:, None] >> np.arange(0, 7 * LONGEST_VARINT, 7, dtype=np.uint64)
    lines = np.column_stack([np.full(len(values), tag, np.uint8), (groups & 0x7F).astype(np.uint8)])
    continued = groups > 0x7F
    lines[:, 1:] |= continued * np.uint8(0x80)
    return as_blobs(lines, 2 + continued.sum(axis=1))


def decimals(numbers: Indices, width: int = 0, prefix: bytes = b"") -> Blobs:
    """Numbers from 0 up as text, padded with zeros to `width`."""
    longest = max(len(str(numbers.max(initial=0))), width)
    lines = np.empty((len(numbers), len(prefix) + longest), np.uint8)
    sizes, rest = np.zeros(len(numbers), np.int64), numbers
    for place in range(1, longest + 1):
        sizes += rest > 0
        rest, digit = np.divmod(rest, 10)
        lines[:, -place] = digit + ord("0")
    sizes = np.maximum(sizes, max(width, 1)) + len(prefix)
    starts = np.arange(1, len(numbers) + 1) * lines.shape[1] - sizes
    for place, byte in enumerate(prefix):
        lines.reshape(-1)[starts + place] = byte
    return Blobs(lines.reshape(-1), starts, sizes)


def as_blobs(rows: Array, sizes: Indices | None = None) -> Blobs:
    """The bytes of each row of an array, or the first `sizes` of them."""
    lines = row_bytes(rows)
    count, width = lines.shape
    return Blobs(
        lines.reshape(-1), np.arange(count) * width, np.full(count, width) if sizes is None else sizes
    )


def leading(values: Blobs, width: int) -> Bytes:
    """The first bytes of each value as a line, filled up with zeros."""
    sizes = np.clip(values.sizes, 0, width)
    lines = numbers_at(values.buffer, values.starts, f"V{width}").view(np.uint8).reshape(-1, width)
    for row in np.flatnonzero((values.starts + width > len(values.buffer)) & (sizes > 0)).tolist():
        lines[row, : sizes[row]] = values.at(row)[:width]
    lines *= np.arange(width) < sizes[:, None]
    return lines


def only(values: Blobs, kept: Mask) -> Blobs:
    """The same values, absent where not kept."""
    return Blobs(values.buffer, values.starts * kept, np.where(kept, values.sizes, MISSING))


def spread(values: Blobs, rows: Indices, count: int) -> Blobs:
    """A column of `count` values with these at `rows`, and the others absent."""
    starts, sizes = np.zeros(count, np.int64), np.full(count, MISSING)
    starts[rows], sizes[rows] = values.starts, values.sizes
    return Blobs(values.buffer, starts, sizes)


def replaced(values: Blobs, rows: Indices, others: Blobs) -> Blobs:
    if not len(rows):
        return values
    order = np.arange(len(values))
    order[rows] = len(values) + np.arange(len(rows))
    return Blobs.concatenate([values, others])[order]


def joined(*pieces: Blobs | bytes) -> Blobs:
    """Each record's pieces end to end. Plain bytes go into every record; at least one piece is a column."""
    columns: list[Iterable[bytes | memoryview]] = [repeat(p) if isinstance(p, bytes) else p for p in pieces]
    sizes = sum(len(p) if isinstance(p, bytes) else np.maximum(p.sizes, 0) for p in pieces)
    data = b"".join(chain.from_iterable(zip(*columns, strict=False)))
    return Blobs.end_to_end(np.frombuffer(data, np.uint8), np.asarray(sizes))


def lots(sizes: Indices, nbytes: int) -> Iterator[slice]:
    """Consecutive rows, in runs that hold `nbytes` and at most one value more."""
    firsts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // nbytes, prepend=-1)).tolist()
    return map(slice, firsts, [*firsts[1:], None])
