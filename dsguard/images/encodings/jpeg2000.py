"""JPEG 2000: a code stream, bare or in boxes, whose tile parts must lead to its end marker."""

from dsguard.images.encodings.boxes import Box, find
from dsguard.images.terms import CutError, DamageError, Header, Inspection, require, take

_START, _END = b"\xff\x4f\xff\x51", b"\xff\xd9"
_TILE_PART = 0xFF90
_MAX_TILES = 65_535


def _code_stream(data: bytes) -> Box:
    stream = Box(b"", 0, len(data)) if data.startswith(_START) else find(data, b"jp2c", 0, len(data))
    if not stream:
        raise CutError(len(data), "before its picture data")
    return stream


def header(data: bytes) -> Header:
    fields = take(">4s4x6I8xHB", data, _code_stream(data).start)
    start, right, bottom, left, top, tile_width, tile_height, channels, depth = fields
    height, width = bottom - top, right - left
    if start != _START or min(height, width, tile_height, tile_width, channels) <= 0:
        raise DamageError("has an invalid header")
    if (height // tile_height) * (width // tile_width) > _MAX_TILES:
        raise DamageError("has more tiles than the format allows")
    return Header(
        height, width, channels, (depth & 0x7F) + 1, f"{channels} components" if channels > 4 else ""
    )


def inspect(data: bytes, header: Header) -> Inspection:
    _, at, end = _code_stream(data)
    require(data, end)
    at += 2
    while not data.startswith(_END, at):
        marker, size = take(">HH", data, at)
        if marker < 0xFF00:
            raise DamageError(f"has no marker at byte {at:,}, where one should be")
        if marker != _TILE_PART:
            at += 2 + size
        elif length := take(">I", data, at + 6)[0]:
            at += length
        else:  # The last part need not give its length.
            at = max(data.rfind(_END, at, end), 0) or end
        require(data, at + 2)
    return Inspection()
