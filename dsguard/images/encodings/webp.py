"""WebP: a RIFF file whose size and chunks must add up."""

from dsguard.images import metadata
from dsguard.images.terms import DamageError, Header, Inspection, require, take

_ALPHA = 0x10


def header(data: bytes) -> Header:
    (kind,) = take("4s", data, 12)
    if kind == b"VP8X":
        flags, width, height = take("<B3x3s3s", data, 20)
        height, width = (int.from_bytes(side, "little") + 1 for side in (height, width))
        return Header(height, width, 4 if flags & _ALPHA else 3, 8)
    if kind == b"VP8L":
        (packed,) = take("<xI", data, 20)
        return Header((packed >> 14 & 0x3FFF) + 1, (packed & 0x3FFF) + 1, 3 + (packed >> 28 & 1), 8)
    if kind == b"VP8 ":
        width, height = take("<6xHH", data, 20)
        return Header(height & 0x3FFF, width & 0x3FFF, 3, 8)
    raise DamageError("does not begin with a picture chunk")


def inspect(data: bytes, header: Header) -> Inspection:
    end = 8 + take("<I", data, 4)[0]
    require(data, end)
    at, flaw = 12, None
    while at + 8 <= end:
        kind, size = take("<4sI", data, at)
        if at + 8 + size > end or not kind.strip(b"\0"):
            raise DamageError(f"has an invalid chunk at byte {at:,}")
        if kind in (b"EXIF", b"XMP ") and not flaw:
            check = metadata.check_exif if kind == b"EXIF" else metadata.check_xmp
            flaw = check(data[at + 8 : at + 8 + size])
        at += 8 + size + size % 2
    return Inspection(flaw=flaw)
