"""What some bytes really are, judged by how they begin."""

import re
from typing import NamedTuple

import numpy as np

from dsguard import text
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

_OTHERS = {
    rb"\0\x05\x16\x07": "is a macOS metadata file (AppleDouble)",
    rb"\0\0\0\x01Bud1": "is a macOS Finder file (.DS_Store)",
    rb".{0,3}(?:PNG|NG\r)[\r\n]*.?\x1a|.{6,10}\0\0\0[\r\n]+IHDR": "is a PNG image with a damaged signature",
    rb"(?:\xef\xbf\xbd){4}\0\x10(?:JFIF|Exif)": "is a JPEG image that was ruined by being saved as text",
    rb"data:image/|/9j/|iVBORw0KGgo": "is an image in base64, which must be decoded first",
    rb"\x1f\x8b\x08": "is gzip data",
    rb"BZh[1-9]1AY": "is bzip2 data",
    rb"\xfd7zXZ\0": "is xz data",
    rb"\x28\xb5\x2f\xfd": "is Zstandard data",
    rb"PK(?:\x03\x04|\x05\x06)": "is a zip archive",
    rb"Rar!\x1a": "is a RAR archive",
    rb"7z\xbc\xaf": "is a 7-Zip archive",
    rb".{257}ustar": "is a tar archive",
    rb"%PDF-": "is a PDF document",
    rb"8BPS": "is a Photoshop document",
    rb"\x76\x2f\x31\x01": "is an OpenEXR image",
    rb".{128}DICM": "is a DICOM file",
    rb"\x89HDF\r\n": "is an HDF5 file",
    rb"\x0e\x03\x13\x01": "is an HDF4 file",
    rb"\x93NUMPY": "is a NumPy array",
    rb"PAR1": "is a Parquet file",
    rb"\x0a\x23\xd7\xce": "is a RecordIO file",
    rb"\x80[\x02-\x05]": "is a Python pickle",
    rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI ": "is a video",
    rb"RIFF....WAVE|ID3|OggS|fLaC": "is a sound file",
    rb"(?:\.\./)*[./\w]*annex/objects/": "is a git-annex pointer; run `git annex get`",
    rb"\s*(?:<\?xml[^>]*>\s*)?(?:<!.*?>\s*)?<svg": "is an SVG drawing",
    rb"\s*<\?xml": "is an XML document",
}
_LFS_POINTER = rb"version https://(?:git-lfs|hawser)\.github\.com/spec/"
_WEB_PAGE = (
    rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)?"
    rb"<(?:!doctype\s+html|html|head|body|title|script|meta|h1|div|br)\b"
)
_LOOKED_AT = 4096
_QUOTED = 60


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


def is_lfs_pointer(head: bytes) -> bool:
    return re.match(_LFS_POINTER, head) is not None


def is_placeholder(head: bytes | memoryview) -> bool:
    """Whether a failed download or checkout left this where the data should be."""
    start = bytes(head[:_LOOKED_AT])
    return not start.strip(b"\0") or is_lfs_pointer(start) or re.match(_WEB_PAGE, start) is not None


def describe(head: bytes | memoryview, size: int) -> str:
    """A phrase such as "is empty", for a file of `size` bytes that is not what its name says."""
    start = bytes(head[:_LOOKED_AT])
    if not size:
        return "is empty"
    if not start.strip(b"\0"):
        zeros = len(head) - len(bytes(head).lstrip(b"\0"))
        if zeros >= size:
            return f"holds only zeros ({text.size(size)})"
        return f"begins with {'at least ' if zeros == len(head) else ''}{text.size(zeros)} of zeros"
    if is_lfs_pointer(start):
        return _describe_pointer(start)
    if re.match(_WEB_PAGE, start):
        title = re.search(rb"(?is)<title[^>]*>([^<]*[^<\s])", start)
        return "is a web page" + (f" titled {_quote(title[1])}" if title else "")
    if encoding := encoding_of(start):
        return f"is {'an' if ENCODINGS[encoding] == 'AVIF' else 'a'} {ENCODINGS[encoding]} image"
    for pattern, phrase in _OTHERS.items():
        if re.match(pattern, start, re.DOTALL):
            return phrase
    return _describe_unknown(start, size)


def _describe_pointer(start: bytes) -> str:
    stated = re.search(rb"\nsize (\d{1,19})", start)
    target = f" to {text.size(int(stated[1]))}" if stated else ""
    return f"is a Git LFS pointer{target}; run `git lfs pull`"


def _describe_unknown(start: bytes, size: int) -> str:
    words = start.decode("utf-8-sig", "surrogateescape")[: _LOOKED_AT // 8].split()
    if words and "".join(words).isprintable():
        return f"is text that begins {_quote(start)}"
    return f"is {text.size(size)} of unknown data that begins {start[:8].hex(' ')}"


def _quote(raw: bytes) -> str:
    import html

    words = " ".join(html.unescape(raw.decode("utf-8-sig", "replace")).split())
    return f'"{text.printable(words[:_QUOTED])}{"..." if len(words) > _QUOTED else ""}"'
