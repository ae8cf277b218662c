"""What lies where data should be: a web page, a pointer, zeros, or another kind of file."""

import re

from dsguard import text
from dsguard.sniff.encodings import ENCODINGS, encoding_of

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
