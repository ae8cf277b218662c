"""The segments of a JPEG file, found as libjpeg finds them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dsguard.images.terms import CutError, DamageError

DHT, SOI, EOI, SOS, DRI, COM = 0xC4, 0xD8, 0xD9, 0xDA, 0xDD, 0xFE
APP0, APP1, APP2, APP13, APP14, APP15 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF
SEQUENTIAL, PROGRESSIVE, HUFFMAN_DCT = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), (0xC0, 0xC1, 0xC2)
JPEG_LS = 0xF7
# The markers that start a frame, each with the name of its coding if that is an unusual one.
FRAMES = {
    **dict.fromkeys(HUFFMAN_DCT, ""),
    **dict.fromkeys((0xC9, 0xCA), "arithmetic coding"),
    **dict.fromkeys((0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF, 0xDE), "hierarchical"),
    0xC3: "lossless",
    0xCB: "lossless with arithmetic coding",
    JPEG_LS: "JPEG-LS",
}
END = b"\xff\xd9"

# Restart markers belong to their scan, and 0xFF may be repeated before any marker.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_MARKER_IN_JPEG_LS = re.compile(rb"\xff[\x80-\xcf\xd8-\xfe]")
_WITHOUT_BODY = (0x01, SOI, EOI)


class Segment(NamedTuple):
    """`tail` is what lies between the body and the next marker: a scan's coded data, or stray bytes."""

    marker: int
    at: int
    body: bytes
    tail: bytes = b""

    def packed(self) -> bytes:
        return bytes((0xFF, self.marker)) + (len(self.body) + 2).to_bytes(2) + self.body


def segments(data: bytes, *, scans: bool = True) -> Iterator[Segment]:
    """Each segment up to the end marker or the end of the data; without `scans`, up to the first scan."""
    pattern = _MARKER
    at = 0
    while True:
        marker = data[at + 1]
        if marker == EOI or (marker == SOS and not scans):
            yield Segment(marker, at, b"")
            return
        end = at + 2
        if marker not in _WITHOUT_BODY:
            end += max(int.from_bytes(data[at + 2 : at + 4]), 2)
        if end > len(data):
            if scans and data.endswith(END):
                raise DamageError(f"has a segment at byte {at:,} that is longer than the file")
            raise CutError(len(data), "inside a header segment")
        if marker == JPEG_LS:
            pattern = _MARKER_IN_JPEG_LS
        following = pattern.search(data, end)
        stop = following.start() if following else len(data)
        yield Segment(marker, at, data[at + 4 : end], data[end:stop].rstrip(b"\xff"))
        if not following:
            return
        at = stop


class Scan(NamedTuple):
    """The ids of a scan's components, their table selectors, and the part of the spectrum that it codes."""

    components: bytes
    tables: bytes
    first: int
    last: int
    low_bit: int

    @classmethod
    def of(cls, body: bytes) -> Scan:
        if not body or len(body) != 4 + 2 * body[0]:
            raise DamageError("has an invalid scan header")
        return cls(body[1:-3:2], body[2:-3:2], body[-3], body[-2], body[-1] & 15)
