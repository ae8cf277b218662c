"""Whether a PNG frame's stream inflates to exactly its rows, each with a valid filter byte."""

import contextlib
import zlib
from collections.abc import Iterable, Iterator

import deflate

from dsguard.images.terms import DamageError

# Adam7: each pass's first row and column, and its steps down and across.
_PASSES = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_ONE_PASS = ((0, 0, 1, 1),)
_FILTERS = bytes(range(5))
_MAX_AT_ONCE = 64 << 20
_STEP = 1 << 14


def check_rows(
    stream: bytes | memoryview, height: int, width: int, pixel_bits: int, *, interlaced: bool
) -> int:
    """Return the inflated size."""
    if not stream:
        raise DamageError("has no picture data")
    passes, size = [], 0
    for top, left, down, across in _PASSES if interlaced else _ONE_PASS:
        if columns := len(range(left, width, across)):
            stride = 1 + (columns * pixel_bits + 7) // 8
            end = size + stride * len(range(top, height, down))
            passes.append(range(size, end, stride))
            size = end
    at = 0
    for piece in _inflate(stream, size):
        for rows in passes:
            first = rows.start - at if rows.start >= at else (rows.start - at) % rows.step
            if piece[first : max(rows.stop - at, 0) : rows.step].translate(None, _FILTERS):
                raise DamageError("has a row with an invalid filter")
        at += len(piece)
        if at > size:
            raise DamageError("has picture data left over after its last row")
    if at < size:
        raise DamageError(f"has data for only {100 * at // size}% of its pixels")
    return size


def _inflate(stream: bytes | memoryview, size: int) -> Iterable[bytes]:
    """libdeflate is fastest, but it needs the whole output in memory and does not say why it fails."""
    if size <= _MAX_AT_ONCE:
        with contextlib.suppress(deflate.DeflateError):
            return [deflate.zlib_decompress(stream, size)]
    return _inflate_in_steps(stream)


def _inflate_in_steps(stream: bytes | memoryview) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for at in range(0, len(stream), _STEP):
        try:
            yield inflater.decompress(stream[at : at + _STEP])
        except zlib.error as error:
            raise DamageError(
                f"has picture data that does not inflate ({str(error).split(': ')[-1]})"
            ) from None
        if inflater.eof:
            return
    raise DamageError("has picture data that stops short")
