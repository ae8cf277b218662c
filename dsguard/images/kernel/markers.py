"""Read a JPEG's segments into an IMAGE record. Each reader returns whether all was as usual."""

from dsguard.images.encodings.jpeg_layout import (
    APP0,
    APP1,
    APP2,
    APP13,
    APP14,
    APP15,
    COM,
    DHT,
    DRI,
    EOI,
    SOS,
)
from dsguard.images.kernel.native import compiled, inlined
from dsguard.images.kernel.records import MAX_BLOCKS, MAX_COMPONENTS, Record
from dsguard.model.columns import Bytes

UNUSUAL, AT_SCAN, AT_END = 0, 1, 2

_SOF0, _SOF2, _DQT = 0xC0, 0xC2, 0xDB
_JFIF, _ADOBE = int.from_bytes(b"JFIF"), int.from_bytes(b"Adob")
_MAX_SIDE = 65_500
_MAX_SCANS = 100
_MAX_SEGMENTS = 500


@inlined
def _u16(data: Bytes, at: int) -> int:
    return int(data[at]) << 8 | int(data[at + 1])


@compiled
def begin(image: Record, start: int, size: int) -> None:
    """Start on a file whose signature is known to be right."""
    image.at, image.end = start + 2, start + size
    image.annotated = image.transforms = image.quantised = image.interval = image.components = image.scans = 0
    for table in range(8):
        image.huffman[table] = 0


@compiled
def read_marker(data: Bytes, image: Record) -> int:
    """The marker that stands here after any fill bytes, or 0."""
    at = image.at
    while at + 1 < image.end and data[at] == 0xFF:
        at += 1
        if data[at] != 0xFF:
            image.at = at + 1
            return int(data[at])
    return 0


@compiled
def advance(data: Bytes, image: Record) -> int:
    """Read on to the start of a scan's coded data, or to the end marker."""
    for _ in range(_MAX_SEGMENTS):
        marker = read_marker(data, image)
        if marker == EOI:
            return AT_END
        if image.at + 2 > image.end:
            break
        at, end = image.at + 2, image.at + _u16(data, image.at)
        if not at <= end <= image.end:
            break
        image.at = end
        if marker == SOS:
            return AT_SCAN if _read_scan(data, at, end, image) else UNUSUAL
        if not _read_segment(data, marker, at, end, image):
            break
    return UNUSUAL


@compiled
def _read_segment(data: Bytes, marker: int, at: int, end: int, image: Record) -> bool:
    if marker == DHT:
        return _read_huffman_tables(data, at, end, image)
    if marker == _DQT:
        while at < end and data[at] & 0xEC == 0:
            image.quantised |= 1 << (data[at] & 3)
            at += 129 if data[at] >> 4 else 65
        return at == end
    if marker == DRI and end - at == 2:
        image.interval = _u16(data, at)
        return True
    if _SOF0 <= marker <= _SOF2:
        image.progressive = marker == _SOF2
        return _read_frame(data, at, end, image)
    if APP0 <= marker <= APP15:
        return not image.scans and _read_application(data, marker, at, end, image)
    return marker == COM


@compiled
def _read_application(data: Bytes, marker: int, at: int, end: int, image: Record) -> bool:
    """libjpeg warns of a JFIF version or a colour transform that it does not know."""
    name = _u16(data, at) << 16 | _u16(data, at + 2) if end - at >= 4 else 0
    if marker == APP0 and name == _JFIF:
        return end - at >= 14 and bool(data[at + 5] == 1)
    if marker == APP14 and name == _ADOBE:
        if end - at < 12 or image.components or data[at + 11] > 2:
            return False
        image.transforms |= 1 << data[at + 11]
    image.annotated |= marker in (APP1, APP2, APP13)
    return True


@compiled
def _read_huffman_tables(data: Bytes, at: int, end: int, image: Record) -> bool:
    while at + 17 <= end and data[at] & 0xEC == 0:
        symbols = codes = 0
        for length in range(1, 17):
            symbols += data[at + length]
            codes = 2 * codes + data[at + length]
        # No code may be all ones.
        if not 0 < symbols <= 256 or codes >= 1 << 16 or at + 17 + symbols > end:
            return False
        is_ac = data[at] >> 4
        for index in range(0 if is_ac else symbols):
            if data[at + 17 + index] > 15:
                return False
        image.huffman[4 * is_ac + (data[at] & 3)] = at + 1
        at += 17 + symbols
    return at == end


@compiled
def _read_frame(data: Bytes, at: int, end: int, image: Record) -> bool:
    if image.components or end - at < 9 or data[at] != 8:
        return False
    image.height, image.width, count = _u16(data, at + 1), _u16(data, at + 3), int(data[at + 5])
    if count == 2 or count > MAX_COMPONENTS or end - at != 6 + 3 * count:
        return False
    image.components, image.most_across, image.most_down = count, 1, 1
    for index in range(count):
        at_id = at + 6 + 3 * index
        across, down = data[at_id + 1] >> 4, data[at_id + 1] & 15
        if not (1 <= across <= 4 and 1 <= down <= 4 and data[at_id + 2] < 4):
            return False
        image.ids[index], image.quantiser[index] = data[at_id], data[at_id + 2]
        image.across[index], image.down[index] = across, down
        image.most_across, image.most_down = max(image.most_across, across), max(image.most_down, down)
    # Transform 1 is for three components and 2 for four.
    fitting = not image.transforms & (4 if count == 3 else 2 if count == 4 else 0)
    sized = 0 < image.height <= _MAX_SIDE and 0 < image.width <= _MAX_SIDE
    return fitting and sized and _components_are_usual(image)


@compiled
def _components_are_usual(image: Record) -> bool:
    for index in range(image.components):
        if image.most_across % image.across[index] or image.most_down % image.down[index]:
            return False
        for other in range(index):
            if image.ids[other] == image.ids[index]:
                return False
    return True


@compiled
def _read_scan(data: Bytes, at: int, end: int, image: Record) -> bool:
    count = int(data[at]) if at < end else 0
    if not 0 < count <= image.components or end - at != 4 + 2 * count or image.scans == _MAX_SCANS:
        return False
    image.members, image.unit_blocks, component = count, 0, 0
    for index in range(count):
        while component < image.components and image.ids[component] != data[at + 1 + 2 * index]:
            component += 1
        tables = data[at + 2 + 2 * index]
        if component == image.components or tables & 0xCC:
            return False
        if not image.quantised >> image.quantiser[component] & 1:
            return False
        image.member[index] = component
        image.dc[index], image.ac[index] = image.huffman[tables >> 4], image.huffman[4 + (tables & 3)]
        image.blocks[index] = image.across[component] * image.down[component] if count > 1 else 1
        image.unit_blocks += image.blocks[index]
        component += 1
    image.first, image.last = data[end - 3], data[end - 2]
    image.high_bit, image.low_bit = data[end - 1] >> 4, data[end - 1] & 15
    across, down = (image.across[image.member[0]], image.down[image.member[0]]) if count == 1 else (1, 1)
    columns = -(-image.width * across // (8 * image.most_across))
    image.units = columns * -(-image.height * down // (8 * image.most_down))
    image.scans, image.restarts = image.scans + 1, 0
    return bool(image.unit_blocks <= MAX_BLOCKS)
