"""Image formats, by their signatures and suffixes."""

import re
from typing import NamedTuple

import numpy as np

from dsguard.model.columns import Blobs, Bytes


class _Kind(NamedTuple):
    name: str
    suffixes: str
    signature: bytes


_BRANDS = rb"\0\0..ftyp(?:%b|....(?:....){1,12}?(?:%b))"
# A signature of two letters would match text, so those patterns reach into the header.
_KINDS = (
    _Kind("JPEG", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff"),
    _Kind("PNG", ".png .apng", rb"\x89PNG\r\n\x1a\n"),
    _Kind("WebP", ".webp", rb"RIFF....WEBP"),
    _Kind("BMP", ".bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0"),
    _Kind("GIF", ".gif", rb"GIF8[79]a"),
    _Kind("TIFF", ".tif .tiff", rb"II[*+]\0|MM\0[*+]"),
    _Kind(
        "PNM",
        ".ppm .pgm .pbm .pnm .pam .pfm",
        rb"P[1-6Ff]\s+(?:#|\d+\s+(?:#|\d+\s))|P7\s+(?:#|WIDTH|HEIGHT|DEPTH|MAXVAL|TUPLTYPE)",
    ),
    _Kind("AVIF", ".avif", _BRANDS % ((b"avi[fs]",) * 2)),
    _Kind("JPEG 2000", ".jp2 .j2k .j2c .jpc .jpf .jpx", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51"),
    _Kind("HEIF", ".heic .heif .hif", _BRANDS % ((b"he[iv][cxms]|mif1|msf1",) * 2)),
    _Kind("JPEG XL", ".jxl", rb"\0\0\0\x0cJXL \r\n\x87\n|\xff\x0a"),
)
ENCODINGS = ("", *(kind.name for kind in _KINDS))
JPEG, PNG = ENCODINGS.index("JPEG"), ENCODINGS.index("PNG")

_BY_SUFFIX = {suffix: code for code, kind in enumerate(_KINDS, 1) for suffix in kind.suffixes.split()}
IMAGE_SUFFIXES = tuple(_BY_SUFFIX)

_SIGNATURES = re.compile(b"|".join(b"(%b)" % kind.signature for kind in _KINDS), re.DOTALL)
# The first four bytes of every signature, each with the mask of those that are fixed.
_OPENINGS = {
    0xFFFFFFFF: [b"\x89PNG", b"RIFF", b"GIF8", b"\0\0\0\x0c", b"\xff\x4f\xff\x51"],
    0xFFFF0000: [b"BM", b"II", b"MM", b"\xff\x0a", *(b"P%c" % letter for letter in b"1234567Ff")],
}


def encoding_of(head: bytes | memoryview) -> int:
    """The index in ENCODINGS of the image format that these bytes begin, or 0."""
    match = _SIGNATURES.match(head)
    return (match.lastindex or 0) if match else 0


def encodings_of(blobs: Blobs) -> Bytes:
    encodings = np.zeros(len(blobs), np.uint8)
    rows = np.flatnonzero(blobs.sizes >= 2)
    first, second = (_word_at(blobs[rows], offset) for offset in (0, 4))
    sizes = blobs.sizes[rows]
    jpeg = (first >> 8 == 0xFFD8FF) & (sizes >= 3)
    png = (first == 0x89504E47) & (second == 0x0D0A1A0A) & (sizes >= 8)
    encodings[rows[jpeg]], encodings[rows[png]] = JPEG, PNG
    if encodings.all():
        return encodings
    maybe = second == int.from_bytes(b"ftyp")
    for mask, openings in _OPENINGS.items():
        maybe |= np.isin(first & mask, [int.from_bytes(opening.ljust(4, b"\0")) for opening in openings])
    others = rows[maybe & ~png]
    encodings[others] = [encoding_of(value) for value in blobs[others]]
    return encodings


def _word_at(blobs: Blobs, offset: int) -> np.ndarray:
    """Four bytes of each value as a big-endian number. Past a value's end they are arbitrary."""
    places = blobs.starts[:, None] + np.arange(offset, offset + 4)
    return blobs.buffer.take(places, mode="clip").view(">u4")[:, 0].astype(np.uint32)


def encoding_named(name: str) -> int:
    """The encoding that a file name's suffix promises, or 0."""
    return _BY_SUFFIX.get(name[name.rfind(".") :].lower(), 0)


def suffix_of(encoding: int) -> str:
    """The usual suffix, with its dot; empty for encoding 0."""
    return _KINDS[encoding - 1].suffixes.split()[0] if encoding else ""
