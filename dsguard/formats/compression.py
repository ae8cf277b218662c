"""Files that are compressed as a whole: which codec it is, and as much of the content as can be had."""

import bz2
import lzma
import zlib
from collections.abc import Iterator
from typing import Any

from isal import igzip_lib

from dsguard import pulse
from dsguard.storage import File

# Past this much output, a stream that grows more than deflate's usual maximum is taken for a bomb.
BOMB_BYTES = 1 << 30
BOMB_RATIO = 1000
XZ_MEMORY = 256 << 20

_READ = 1 << 20
_FEED = 1 << 16
_PIECE = 1 << 20
_MAGIC = {"gzip": b"\x1f\x8b\x08", "bzip2": b"BZh", "xz": b"\xfd7zXZ\0"}
# isal's stubs declare its error as an instance.
_ERRORS: Any = (igzip_lib.IsalError, OSError, lzma.LZMAError)


class BrokenStreamError(Exception):
    """The stream is cut off or damaged. The message continues a sentence about the file."""


class BombError(Exception):
    """The stream is too costly to read on."""


def codec_of(head: bytes) -> str | None:
    """The codec that these bytes would begin. Plain data can look the same, so rule that out first."""
    if len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "zlib"
    return next((codec for codec, magic in _MAGIC.items() if head.startswith(magic)), None)


def peek(head: bytes, size: int) -> bytes:
    """The first bytes of the content, as far as the head of a compressed file gives them."""
    codec = codec_of(head)
    try:
        return _decompressor(codec).decompress(head, size) if codec else b""
    except _ERRORS:
        return b""


def decompress(file: File, codec: str) -> Iterator[bytes]:
    """The content in pieces. Everything before a fault comes out before the fault is raised."""
    first = _Pass(file, codec, file.size)
    try:
        yield from first
    except _ERRORS as error:
        # The call that failed took its output with it. Go again, byte by byte through that stretch.
        again = _Pass(file, codec, first.fed)
        try:
            for piece in again:
                if again.made > first.made:
                    yield piece[first.made - again.made :]
        except _ERRORS:
            pass
        raise BrokenStreamError(
            f"has {codec} data that fails near byte {again.fed:,} ({error}); "
            "what comes before may be wrong too"
        ) from error


def gunzip(data: memoryview, most: int) -> bytes:
    """Up to `most` bytes of a gzip value. Raises ValueError if it is damaged before that."""
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        content = decompressor.decompress(data, most)
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if len(content) < most and not decompressor.eof:
        raise ValueError("it is cut off")
    return content


def _decompressor(codec: str) -> Any:
    if codec == "bzip2":
        return bz2.BZ2Decompressor()
    if codec == "xz":
        return lzma.LZMADecompressor(memlimit=XZ_MEMORY)
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP if codec == "gzip" else igzip_lib.DECOMP_ZLIB)


class _Pass:
    """One go through the file's streams, which follow each other where files were joined."""

    def __init__(self, file: File, codec: str, careful_from: int) -> None:
        self._file, self._codec, self._careful_from = file, codec, careful_from
        # Where the input in hand begins, and how much output there has been.
        self.fed = 0
        self.made = 0

    def __iter__(self) -> Iterator[bytes]:
        decompressor = _decompressor(self._codec)
        for data in self._input():
            while data or not (decompressor.eof or decompressor.needs_input):
                if decompressor.eof:
                    if not (data := data.lstrip(b"\0")):
                        break
                    decompressor = _decompressor(self._codec)
                piece = decompressor.decompress(data, _PIECE)
                data = decompressor.unused_data if decompressor.eof else b""
                self._count(piece)
                yield piece
        if not decompressor.eof:
            raise BrokenStreamError(f"is cut off: its {self._codec} data stops before the closing checksum")

    def _input(self) -> Iterator[bytes]:
        for start in range(0, self._file.size, _READ):
            block = self._file.read(start, _READ)
            for lot in range(0, len(block), _FEED):
                step = 1 if 0 <= start + lot - self._careful_from < 2 * _FEED else _FEED
                for at in range(lot, min(lot + _FEED, len(block)), step):
                    self.fed = start + at
                    yield block[at : at + step]

    def _count(self, piece: bytes) -> None:
        self.made += len(piece)
        if self.made > max(BOMB_BYTES, BOMB_RATIO * self.fed):
            raise BombError(
                f"grows over {BOMB_RATIO:,}-fold when unpacked; unpack it to have the rest checked"
            )
        pulse.beat()
