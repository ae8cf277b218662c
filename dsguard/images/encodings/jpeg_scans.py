"""Whether the coded data of a JPEG is whole, by libjpeg-turbo's warnings.

libjpeg reports only its first warning. So it gets a copy without the things that draw harmless ones
(application segments, stray bytes, unused scan parameters), and any warning on that copy counts.
"""

import re
import struct
from typing import NamedTuple

from dsguard.images import readers
from dsguard.images.encodings.jpeg_layout import (
    APP0,
    APP15,
    COM,
    DHT,
    DRI,
    END,
    EOI,
    HUFFMAN_DCT,
    PROGRESSIVE,
    SEQUENTIAL,
    SOI,
    SOS,
    Scan,
    Segment,
)

# So many zero bytes in a row, in a scan of so many coefficients, would give each of them the same value
# in block after block. No picture does that, so they are damage unless zero is the code of a blank block.
ZERO_RUN, WIDE_BAND = 256, 32

_WARNING = re.compile(r"Corrupt JPEG data[^\n]*|Premature end of JPEG file|Inconsistent progression[^\n]*")
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_MAX_PADDED_SCANS = 20


class Decoding(NamedTuple):
    """`ordinary` says that the fast decoder took the image. `padding` counts zeros after the last block."""

    warning: str
    ordinary: bool
    padding: int = 0


def decode(frame: Segment, segments: list[Segment]) -> Decoding:
    needed = [_plain(frame, segment) for segment in segments[1:] if _is_needed(segment.marker)]
    result = _decode_padded(frame, needed)
    if _LEFT_OVER.search(result.warning) and (pieces := _intervals(frame, needed)):
        results = [_decode_padded(piece[0], piece[1]) for piece in pieces]
        if not any(each.warning for each in results):
            return Decoding("", result.ordinary, sum(each.padding for each in results))
    return result


def _is_needed(marker: int) -> bool:
    return marker not in (COM, EOI) and not APP0 <= marker <= APP15


def _plain(frame: Segment, segment: Segment) -> Segment:
    if segment.marker != SOS:
        return segment._replace(tail=b"") if segment.tail else segment
    if frame.marker in SEQUENTIAL:
        return segment._replace(body=segment.body[:-3] + b"\0\x3f\0")
    return segment


def _decode_padded(frame: Segment, segments: list[Segment]) -> Decoding:
    """Decode, and again without the bytes that were left over, as long as those are zeros."""
    segments, padding = list(segments), 0
    for _ in range(_MAX_PADDED_SCANS):
        result = _decode_once(frame, segments)
        left_over = _LEFT_OVER.search(result.warning)
        if not left_over:
            break
        count, marker = int(left_over[1]), int(left_over[2], 16)
        followers = [*(segment.marker for segment in segments[1:]), EOI]
        padded = [
            index
            for index, segment in enumerate(segments)
            if followers[index] == marker and segment.tail.endswith(bytes(count))
        ]
        if not padded:
            break
        segments[padded[0]] = segments[padded[0]]._replace(tail=segments[padded[0]].tail[:-count])
        padding += count
    return Decoding(result.warning or _zeroed(frame, segments), result.ordinary, padding)


def _decode_once(frame: Segment, segments: list[Segment]) -> Decoding:
    import simplejpeg

    pieces = (piece for segment in segments for piece in (segment.packed(), segment.tail))
    data = b"".join((bytes((0xFF, SOI)), *pieces, END))
    if frame.marker in SEQUENTIAL + PROGRESSIVE and frame.body[0] == 8 and frame.body[5] in (1, 3, 4):
        try:
            # The smallest scale in gray does least work on pixels, and still reads every code.
            simplejpeg.decode_jpeg(data, "CMYK" if frame.body[5] == 4 else "GRAY", min_height=1, min_width=1)
        except (ValueError, KeyError) as error:
            if warning := _WARNING.search(str(error)):
                return Decoding(warning[0], ordinary=True)
        else:
            return Decoding("", ordinary=True)
    warning = _WARNING.search(readers.try_opencv(data).printed)
    return Decoding(warning[0] if warning else "", ordinary=False)


def _intervals(frame: Segment, segments: list[Segment]) -> list[tuple[Segment, list[Segment]]]:
    """Each restart interval of a single scan as an image of its own, one row of blocks high.

    A warning does not tell which interval has bytes left over, and some cameras pad them all.
    """
    *headers, scan = segments
    intervals = [int.from_bytes(segment.body) for segment in headers if segment.marker == DRI]
    if not any(intervals) or scan.marker != SOS or any(segment.marker == SOS for segment in headers):
        return []
    sampling = frame.body[7::3] if frame.body[5] > 1 else b"\x11"
    down, across = 8 * max(each & 15 for each in sampling), 8 * max(each >> 4 for each in sampling)
    height, width = struct.unpack_from(">HH", frame.body, 1)
    units, interval = -(-height // down) * -(-width // across), intervals[-1]
    tails = _RESTART.split(scan.tail)
    if any(marker[1] % 8 != index % 8 for index, marker in enumerate(_RESTART.findall(scan.tail))):
        return []
    if not (len(tails) - 1) * interval < units <= len(tails) * interval or interval * across > 65_500:
        return []
    tables = [segment for segment in headers if segment.marker not in (DRI, frame.marker)]
    pieces = []
    for index, tail in enumerate(tails):
        size = struct.pack(">HH", down, across * min(interval, units - index * interval))
        row = frame._replace(body=frame.body[:1] + size + frame.body[5:], tail=b"")
        pieces.append((row, [*tables, row, scan._replace(tail=tail)]))
    return pieces


def _zeroed(frame: Segment, segments: list[Segment]) -> str:
    """Zeros that happen to decode to the right number of blocks draw no warning from libjpeg."""
    if frame.marker not in HUFFMAN_DCT:
        return ""
    for index, segment in enumerate(segments):
        if segment.marker != SOS or (at := segment.tail.find(bytes(ZERO_RUN))) < 0:
            continue
        scan, first_symbols = Scan.of(segment.body), _first_symbols(segments[:index])
        # A table that the file leaves out is the standard one, which begins with symbol 1.
        blank = all(first_symbols.get(0x10 | tables & 15, 1) & 15 == 0 for tables in scan.tables)
        if not blank and scan.last - scan.first >= WIDE_BAND:
            run = len(segment.tail) - at - len(segment.tail[at:].lstrip(b"\0"))
            return f"{run:,} zero bytes in a row"
    return ""


def _first_symbols(segments: list[Segment]) -> dict[int, int]:
    """For each Huffman table, the symbol whose code is all zeros."""
    symbols = {}
    for body in (segment.body for segment in segments if segment.marker == DHT):
        at = 0
        while at < len(body):
            symbols[body[at]] = int.from_bytes(body[at + 17 : at + 18])
            at += 17 + sum(body[at + 1 : at + 17])
    return symbols
