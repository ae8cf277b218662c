"""BMP: rows of a known size, or runs that must stay inside the picture."""

from typing import NamedTuple

import numpy as np

from dsguard.images.terms import CutError, DamageError, Header, Inspection, require, take

_OS2_HEADER = 12
_PLAIN, _RLE8, _RLE4, _BITFIELDS, _ALPHA_BITFIELDS = 0, 1, 2, 3, 6
_END_OF_LINE, _END, _JUMP = 0, 1, 2
_VARIANTS = {4: "embedded JPEG", 5: "embedded PNG", _ALPHA_BITFIELDS: "alpha bit fields"}


class _Info(NamedTuple):
    start: int
    header_size: int
    width: int
    height: int
    depth: int
    compression: int = _PLAIN
    size: int = 0
    colours: int = 0

    @classmethod
    def of(cls, data: bytes) -> _Info:
        start, size = take("<II", data, 10)
        layout = "<HH2xH" if size == _OS2_HEADER else "<ii2xH" if size < 40 else "<ii2xHII8xI"
        return cls(start, size, *take(layout, data, 18))


def header(data: bytes) -> Header:
    info = _Info.of(data)
    variant = _VARIANTS.get(info.compression, "")
    if info.width <= 0 or not info.height or (info.depth not in (1, 2, 4, 8, 16, 24, 32, 64) and not variant):
        raise DamageError(
            f"has an invalid header ({info.width} by {info.height} pixels of {info.depth} bits)"
        )
    if info.depth in (2, 64):
        variant = f"{info.depth} bits a pixel"
    elif info.compression == _BITFIELDS:
        variant = "bit fields"
    elif info.header_size == 16:
        variant = "short OS/2 header"
    masked = info.compression in (_BITFIELDS, _ALPHA_BITFIELDS)
    alpha = masked and info.header_size >= 56 and any(take("4s", data, 66)[0])
    channels = 1 if 0 < info.depth <= 8 and _is_gray(data, info) else 3 + alpha
    return Header(abs(info.height), info.width, channels, 8, variant)


def _is_gray(data: bytes, info: _Info) -> bool:
    step = 3 if info.header_size == _OS2_HEADER else 4
    palette = data[14 + info.header_size : info.start][: step * (info.colours or 1 << info.depth)]
    return palette[0::step] == palette[1::step] == palette[2::step]


def inspect(data: bytes, header: Header) -> Inspection:
    info = _Info.of(data)
    if info.compression in (_RLE8, _RLE4):
        _check_runs(data, info)
    elif info.compression in (_PLAIN, _BITFIELDS, _ALPHA_BITFIELDS):
        used = (info.width * info.depth + 7) // 8
        stride = (used + 3) // 4 * 4
        require(data, info.start + stride * (header.height - 1) + used)
        if info.depth == 8 and 0 < info.colours < 256:
            rows = np.ndarray((header.height, used), np.uint8, data, info.start, (stride, 1))
            if rows.max() >= info.colours:
                raise DamageError(f"uses colours beyond the {info.colours} of its palette")
    else:
        require(data, info.start + info.size)
    return Inspection()


def _check_runs(data: bytes, info: _Info) -> None:
    at, column, row, height = info.start, 0, 0, abs(info.height)
    # Some writers code the padding of each row too.
    widest = info.width + -info.width % (32 // max(info.depth, 1) or 1)
    while row < height and (row, column) < (height - 1, info.width):
        if at + 2 > len(data):
            raise CutError(len(data), f"in row {row:,} of {height:,}")
        count, code = data[at], data[at + 1]
        at += 2
        if count:
            column += count
        elif code == _END:
            return
        elif code == _END_OF_LINE:
            column, row = 0, row + 1
        elif code == _JUMP:
            right, up = take("BB", data, at)
            at, column, row = at + 2, column + right, row + up
        else:
            at, column = at + (code * info.depth + 15) // 16 * 2, column + code
        if column > widest:
            raise DamageError(f"has a run that goes past the end of row {row:,}")
    require(data, at)
