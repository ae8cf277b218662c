"""Whether a PNG frame's stream inflates to exactly its rows, each with a valid filter byte."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import deflate
from isal import igzip_lib

from dsguard.images.terms import DamageError

# Adam7: each pass's first row and column, and its steps down and across.
_PASSES = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_ONE_PASS = ((0, 0, 1, 1),)
_FILTERS = bytes(range(5))
_STEP = 1 << 20
_MOST_AT_ONCE = 32 << 20


def check_rows(stream: bytes, height: int, width: int, pixel_bits: int, *, interlaced: bool) -> int:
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


def _inflate(stream: bytes, size: int) -> Iterable[bytes | bytearray]:
    """libdeflate is quicker, but needs room for all the rows and does not say what is wrong."""
    if size <= _MOST_AT_ONCE:
        with suppress(deflate.DeflateError):
            return [deflate.zlib_decompress(stream, size)]
    return _in_pieces(stream)


def _in_pieces(stream: bytes) -> Iterator[bytes]:
    """The rows in small pieces, so that neither a large image nor a bomb takes memory."""
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    try:
        yield inflater.decompress(stream, _STEP)
        while not inflater.eof:
            piece = inflater.decompress(b"", _STEP)
            if not piece and not inflater.eof:
                raise DamageError("has picture data that stops short")
            yield piece
    except igzip_lib.IsalError as error:  # type: ignore[misc]
        raise DamageError(f"has picture data that does not inflate ({error})") from None
