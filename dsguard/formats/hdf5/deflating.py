"""Choose the library that compresses an array's chunks. Both write ordinary zlib streams."""

import deflate
from isal import isal_zlib

from dsguard.formats.hdf5.decoding import Buffer

ISAL_LEVEL = 2
MOST_GROWTH = 1.01
# A chunk that packs to less than this share, such as a blank one, says little about the next.
LEAST_SHARE = 0.5


class Deflater:
    """ISA-L is several times as fast as libdeflate, but packs as well only what has few repeats."""

    def __init__(self) -> None:
        self._is_noise: bool | None = None

    @property
    def has_chosen(self) -> bool:
        return self._is_noise is not None

    def compress(self, data: Buffer, level: int) -> Buffer:
        if self._is_noise:
            return isal_zlib.compress(data, ISAL_LEVEL)
        packed: Buffer = deflate.zlib_compress(data, level)
        if self._is_noise is None:
            quick = len(isal_zlib.compress(data, ISAL_LEVEL))
            self._is_noise = level > 0 and LEAST_SHARE * len(data) < quick <= MOST_GROWTH * len(packed)
        return packed
