"""Choose the library that compresses an array's chunks. Both write ordinary zlib streams."""

import deflate
from isal import isal_zlib

from dsguard.formats.hdf5.decoding import Buffer

ISAL_LEVEL = 2
# h5py's default. Whoever chose a higher one cared more for size than for time.
USUAL_LEVEL = 4
MOST_GROWTH, MOST_GROWTH_ABOVE_USUAL = 1.1, 1.01
# What packs to less than this share is full of repeats, and of those libdeflate finds far more.
LEAST_SHARE = 0.5


class Deflater:
    """ISA-L is several times as fast as libdeflate, and packs what has few repeats nearly as well.

    The first chunk shows whether an array is of that kind, as photos and measurements are.
    """

    def __init__(self) -> None:
        self._suits_isal: bool | None = None

    @property
    def has_chosen(self) -> bool:
        return self._suits_isal is not None

    def compress(self, data: Buffer, level: int) -> Buffer:
        if self._suits_isal and (quick := _by_isal(data)):
            return quick
        packed: Buffer = deflate.zlib_compress(data, level)
        if self._suits_isal is None:
            most = len(packed) * (MOST_GROWTH if level <= USUAL_LEVEL else MOST_GROWTH_ABOVE_USUAL)
            self._suits_isal = level > 0 and (quick := _by_isal(data)) is not None and len(quick) <= most
        return packed


def _by_isal(data: Buffer) -> bytes | None:
    packed = isal_zlib.compress(data, ISAL_LEVEL)
    return packed if len(packed) > LEAST_SHARE * len(data) else None
