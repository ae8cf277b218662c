"""Reading and building small binary structures for many records at once."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np

from dsguard.model.columns import MISSING, Array, Blobs, Bytes, Indices, Mask, as_blobs, everywhere

LONGEST_VARINT = 10
_WORTH_A_PASS, _LONGEST_GATHERED = 48, 4096


def numbers_at(buffer: Bytes, offsets: Indices, dtype: str | np.dtype[np.generic]) -> Array:
    """The value of this type at each offset, aligned or not; arbitrary where it would leave the buffer."""
    if len(buffer) < np.dtype(dtype).itemsize:
        return np.zeros(len(offsets), dtype)
    values = everywhere(buffer, dtype)
    return values[np.minimum(np.maximum(offsets, 0), len(values) - 1)]


def varints_at(buffer: Bytes, offsets: Indices, there: Mask) -> tuple[Indices, Indices]:
    """Protobuf varints, or 0 where none is `there`, and the offsets after them."""
    values, ends = np.zeros(len(offsets), np.int64), offsets.copy()
    going = there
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
    return replace(as_blobs(lines), sizes=2 + continued.sum(axis=1))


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
    if kept.all():
        return values
    return Blobs(values.buffer, values.starts * kept, np.where(kept, values.sizes, MISSING))


def spread(values: Blobs, rows: Indices, count: int) -> Blobs:
    """A column of `count` values with these at `rows`, and the others absent."""
    starts, sizes = np.zeros(count, np.int64), np.full(count, MISSING)
    starts[rows], sizes[rows] = values.starts, values.sizes
    return Blobs(values.buffer, starts, sizes)


def replaced(values: Blobs, rows: Indices, others: Blobs) -> Blobs:
    """The values, with the others in place of those at `rows`, which ascend."""
    if not len(rows):
        return values
    if len(rows) == len(values):
        return others
    order = np.arange(len(values))
    order[rows] = len(values) + np.arange(len(rows))
    # The old values at those rows may be placeholders that reach past their buffer.
    return Blobs.concatenate([only(values, order < len(values)), others])[order]


def joined(*pieces: Blobs | bytes) -> Blobs:
    """Each record's pieces end to end. Plain bytes go into every record; at least one piece is a column."""
    count = next(len(piece) for piece in pieces if isinstance(piece, Blobs))
    columns = [Blobs.of([p])[np.zeros(count, np.int64)] if isinstance(p, bytes) else p for p in pieces]
    sizes = np.sum([np.maximum(column.sizes, 0) for column in columns], axis=0)
    whole = Blobs.end_to_end(np.empty(sizes.sum(), np.uint8), sizes)
    starts = whole.starts
    for column in columns:
        taken = np.maximum(column.sizes, 0)
        _copy(column.buffer, column.starts, whole.buffer, starts, taken)
        starts = starts + taken
    return whole


def _copy(source: Bytes, froms: Indices, target: Bytes, tos: Indices, sizes: Indices) -> None:
    """Values of one size are copied together, if there are many of that size."""
    distinct = np.unique(sizes)
    if len(distinct) * _WORTH_A_PASS <= len(sizes) and distinct[-1] <= _LONGEST_GATHERED:
        for size in distinct[distinct > 0].tolist():
            rows, whole = sizes == size, f"V{size}"
            everywhere(target, whole)[tos[rows]] = everywhere(source, whole)[froms[rows]]
        return
    given, wanted = source.data, target.data
    for start, to, size in zip(froms.tolist(), tos.tolist(), sizes.tolist(), strict=True):
        wanted[to : to + size] = given[start : start + size]


def lots(sizes: Indices, nbytes: int) -> Iterator[slice]:
    """Consecutive rows, in runs that hold `nbytes` and at most one value more."""
    firsts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // nbytes, prepend=-1)).tolist()
    return starmap(slice, pairwise([*firsts, None]))
