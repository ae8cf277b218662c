"""One module for each image format, with two functions that both raise DamageError on damage.

`header(data)` reads no more than it must. `inspect(data, header)` goes through the whole file.
"""

from dsguard.images.encodings import bmp, gif, heif, jpeg, jpeg2000, png, pnm, tiff, webp
from dsguard.images.terms import Header, Inspection

_MODULES = {
    "JPEG": jpeg,
    "PNG": png,
    "WebP": webp,
    "BMP": bmp,
    "GIF": gif,
    "TIFF": tiff,
    "PNM": pnm,
    "AVIF": heif,
    "HEIF": heif,
    "JPEG 2000": jpeg2000,
}


def header_of(data: bytes, name: str) -> Header:
    header: Header = _MODULES[name].header(data) if name in _MODULES else Header()
    return header


def inspect(data: bytes, name: str, header: Header) -> Inspection:
    inspection: Inspection = _MODULES[name].inspect(data, header) if name in _MODULES else Inspection()
    return inspection
