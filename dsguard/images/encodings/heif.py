"""HEIF and AVIF: boxes, and a list of where each item's data lies."""

from collections.abc import Iterator

from dsguard.images.encodings.boxes import Box, boxes, find
from dsguard.images.terms import CutError, DamageError, Header, Inspection, require, take

_VERSION = 4
_ALPHA_NAMES = (b"auxiliary:alpha", b"auxid:1")
_KNOWN = (b"meta", b"moov", b"mdat")


def header(data: bytes) -> Header:
    """The size is that of the largest item, as tiles and thumbnails are smaller than their picture."""
    meta = find(data, b"meta", 0, len(data))
    group = meta and find(data, b"iprp", meta.start + _VERSION, meta.end)
    properties = group and find(data, b"ipco", group.start, group.end)
    sizes, depths, alpha = [(0, 0)], [], False
    for kind, start, end in boxes(data, properties.start, properties.end) if properties else ():
        if kind == b"ispe":
            sizes.append(take(">II", data, start + _VERSION))
        elif kind == b"pixi":
            depths.append(take("BB", data, start + _VERSION))
        elif kind == b"auxC":
            alpha = alpha or any(data.find(name, start, end) >= 0 for name in _ALPHA_NAMES)
    width, height = max(sizes, key=lambda size: size[0] * size[1])
    channels, bits = max(depths, default=(3, 8))
    return Header(height, width, channels + alpha, bits) if properties else Header()


def inspect(data: bytes, header: Header) -> Inspection:
    found: dict[bytes, Box] = {}
    for box in boxes(data, 0, len(data)):
        if box.kind in _KNOWN:
            require(data, box.end)
            found.setdefault(box.kind, box)
        # Whatever follows the picture data is another program's.
        if b"mdat" in found and len(found) > 1:
            break
    if not found.keys() & {b"meta", b"moov"}:
        raise CutError(len(data), "before its index")
    meta = found.get(b"meta")
    if locations := meta and find(data, b"iloc", meta.start + _VERSION, meta.end):
        require(data, max(_item_ends(data[locations.start : locations.end]), default=0))
    return Inspection()


def _item_ends(body: bytes) -> Iterator[int]:
    at = 0

    def read(size: int) -> int:
        nonlocal at
        at += size
        if at > len(body):
            raise DamageError("has an invalid list of items")
        return int.from_bytes(body[at - size : at])

    version = read(_VERSION) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(read(1), 16), divmod(read(1), 16)
    id_size = 2 if version < 2 else 4
    for _ in range(read(id_size)):
        read(id_size)
        method, other_file, base = read(2 if version else 0) & 15, read(2), read(base_size)
        extents = read(2)
        for _ in range(extents if offset_size + length_size else 0):
            read(index_size if version else 0)
            end = base + read(offset_size) + read(length_size)
            if not method and not other_file:
                yield end
