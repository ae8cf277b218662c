"""PNG and APNG: every chunk's checksum, and every frame inflated to exactly its rows."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import deflate

from dsguard import text
from dsguard.images import metadata
from dsguard.images.encodings.png_rows import check_rows
from dsguard.images.terms import (
    UNDECODABLE,
    CutError,
    DamageError,
    Flaw,
    Header,
    Inspection,
    limit_frames,
    take,
)

_IEND = b"\0\0\0\0IEND\xaeB`\x82"
_AFTER_HEADER = 33
_PALETTE = 3
# For each colour type, its samples and the bit depths that it allows.
_COLOURS = {0: (1, (1, 2, 4, 8, 16)), 2: (3, (8, 16)), 3: (1, (1, 2, 4, 8)), 4: (2, (8, 16)), 6: (4, (8, 16))}
_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"tRNS", b"acTL", b"fcTL", b"fdAT")
_FIXED_SIZES = {b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"pHYs": 9, b"tIME": 7, b"cICP": 4, b"IEND": 0}
_XMP_KEY = b"XML:com.adobe.xmp\0"
# Pillow refuses more text or profile than this in one chunk, and libpng more pixels in one side.
_MAX_TEXT = 1 << 20
_MAX_SIDE = 1_000_000
# Pillow also limits the text in all chunks together.
_MAX_CHUNKS = 64


def header(data: bytes) -> Header:
    size, kind, width, height, bits, colour, *methods, crc = take(">I4sIIBBBBBI", data, 8)
    if kind == b"CgBI":
        return Header(variant="Apple's CgBI")
    if (size, kind) != (13, b"IHDR"):
        raise DamageError("does not begin with an IHDR chunk")
    if zlib.crc32(data[12:29]) != crc:
        raise DamageError("fails the checksum of its IHDR chunk", "bad-crc")
    samples, depths = _COLOURS.get(colour, (0, ()))
    if bits not in depths:
        raise DamageError(f"has an invalid header (colour type {colour} at {text.plural(bits, 'bit')})")
    if not width or not height or methods not in ([0, 0, 0], [0, 0, 1]):
        raise DamageError("has an invalid header")
    if colour == _PALETTE:
        return Header(height, width, 4 if _has_transparency(data) else 3, 8)
    return Header(height, width, samples, bits)


def _has_transparency(data: bytes) -> bool:
    at = _AFTER_HEADER
    while (kind := data[at + 4 : at + 8]).isalpha() and kind not in (b"IDAT", b"tRNS"):
        at += 12 + int.from_bytes(data[at : at + 4])
    return kind == b"tRNS"


@dataclass
class _Frame:
    height: int
    width: int
    pieces: list[memoryview] = field(default_factory=list)


def inspect(data: bytes, header: Header) -> Inspection:
    if header.variant:
        return Inspection()
    bits, colour, _, _, interlaced = data[24:29]
    frames = [_Frame(header.height, header.width)]
    order, promised = [b"IHDR"], 0
    flaws: list[Flaw | None] = []
    proven = max(header.height, header.width) <= _MAX_SIDE
    for kind, body, intact in _chunks(data):
        if kind != order[-1] or kind != b"IDAT":
            order.append(kind)
        if not intact:
            proven = False
            flaws.append(Flaw("bad-metadata", f"fails the checksum of its {kind.decode()} chunk"))
        elif kind == b"IDAT":
            frames[0].pieces.append(body)
        elif kind in (b"acTL", b"fcTL", b"fdAT"):
            proven = False
            promised += _note_animation(kind, body, frames)
        else:
            proven = proven and len(order) < _MAX_CHUNKS and _is_ordinary(kind, bytes(body), colour)
            flaws.append(_check_metadata(kind, body))
    ended = order[-1] == b"IEND"
    try:
        if order.count(b"fcTL") < promised:
            raise DamageError(f"holds {order.count(b'fcTL'):,} of its {promised:,} frames")
        proven &= _check_frames(frames, bits * _COLOURS[colour][0], interlaced=bool(interlaced))
    except DamageError:
        if ended:
            raise
        raise CutError(len(data), "between two chunks") from None
    if colour == _PALETTE and b"PLTE" not in order[: order.index(b"IDAT")]:
        raise DamageError("has no palette")
    if not ended:
        return Inspection(flaw=Flaw("no-iend", "lacks its end chunk (IEND)", UNDECODABLE))
    proven &= order.count(b"IDAT") == 1 and order.count(b"PLTE") <= 1
    return Inspection(proven, next(filter(None, flaws), None))


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, bool]]:
    """Each chunk after the header: its kind, its body, and whether its checksum holds."""
    view, at, kind = memoryview(data), _AFTER_HEADER, b""
    while kind != b"IEND":
        if len(data) - at < len(_IEND):
            if _IEND.startswith(data[at:]):
                return
            raise CutError(len(data), "at the start of a chunk")
        size, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + size
        if not kind.isalpha():
            raise DamageError(f"has no chunk at byte {at:,}, where one should start")
        if end + 4 > len(data):
            if data.endswith(_IEND):
                raise DamageError(f"has lost bytes from its {kind.decode()} chunk at byte {at:,}")
            raise CutError(len(data), f"inside its {kind.decode()} chunk", needed=end + 4)
        intact = deflate.crc32(view[at + 4 : end]) == int.from_bytes(data[end : end + 4])
        if not intact and kind in _PICTURE_CHUNKS:
            raise DamageError(f"fails the checksum of its {kind.decode()} chunk at byte {at:,}", "bad-crc")
        yield kind, view[at + 8 : end], intact
        at = end + 4


def _note_animation(kind: bytes, body: memoryview, frames: list[_Frame]) -> int:
    """Add to the frames, and return the number of them that this chunk promises."""
    if kind == b"acTL":
        return int.from_bytes(body[:4])
    if kind == b"fdAT":
        if len(frames) == 1:
            raise DamageError("has frame data that belongs to no frame")
        frames[-1].pieces.append(body[4:])
    elif frames[0].pieces:
        frame = _Frame(int.from_bytes(body[8:12]), int.from_bytes(body[4:8]))
        if not (0 < frame.height <= frames[0].height and 0 < frame.width <= frames[0].width):
            raise DamageError("has a frame that does not fit the picture")
        frames.append(frame)
    return 0


def _check_frames(frames: list[_Frame], pixel_bits: int, *, interlaced: bool) -> bool:
    """Return whether each frame's stream declares a window that is sure to suit libpng."""
    pixels, usual = 0, True
    for number, frame in enumerate(frames):
        limit_frames(number, pixels)
        stream = b"".join(frame.pieces)
        size = check_rows(stream, frame.height, frame.width, pixel_bits, interlaced=interlaced)
        usual &= 256 << (stream[0] >> 4) >= min(size, 1 << 15)
        pixels += frame.height * frame.width
    return usual


def _is_ordinary(kind: bytes, body: bytes, colour: int) -> bool:
    """Whether both readers are known to accept this chunk."""
    if kind in _FIXED_SIZES:
        return len(body) == _FIXED_SIZES[kind]
    if kind == b"PLTE":
        return colour == _PALETTE and 0 < len(body) <= 768 and len(body) % 3 == 0
    if kind == b"tRNS":
        return len(body) <= 256 if colour == _PALETTE else (colour, len(body)) in ((0, 2), (2, 6))
    if kind == b"bKGD":
        return len(body) == (1 if colour == _PALETTE else 6 if colour & 2 else 2)
    if kind in (b"iCCP", b"zTXt"):
        packed = body.partition(b"\0")[2]
        return packed.startswith(b"\0") and len(packed) < _MAX_TEXT and _inflates_to_little(packed[1:])
    if kind == b"iTXt" and not body.partition(b"\0")[2].startswith(b"\0"):
        return False
    return kind[:1].islower() and kind[2:3].isupper() and len(body) < _MAX_TEXT


# The images of a dataset tend to share a few colour profiles.
@lru_cache(maxsize=16)
def _inflates_to_little(stream: bytes) -> bool:
    try:
        return len(zlib.decompressobj().decompress(stream, _MAX_TEXT)) < _MAX_TEXT
    except zlib.error:
        return False


def _check_metadata(kind: bytes, body: memoryview) -> Flaw | None:
    if kind == b"eXIf":
        return metadata.check_exif(bytes(body))
    if kind == b"iTXt" and body[: len(_XMP_KEY) + 1] == _XMP_KEY + b"\0":
        return metadata.check_xmp(bytes(body[len(_XMP_KEY) + 2 :]).split(b"\0", 2)[-1])
    return None
