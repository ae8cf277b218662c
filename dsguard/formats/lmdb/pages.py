"""Branch, leaf and overflow pages, parsed many at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dsguard.formats.lmdb.layout import Geometry
from dsguard.model.columns import Array, Blobs, Bytes, Indices, Mask
from dsguard.model.parts import SPAN_BYTES
from dsguard.payloads import wire
from dsguard.storage import File
from dsguard.storage.ranges import read_ranges

BRANCH, LEAF, OVERFLOW = 1, 2, 4
# With the mark of a dirty page, which py-lmdb refuses in a file.
_PAGE_KINDS = 0x7F
IN_OVERFLOW, SUB_DATABASE = 1, 2
NODE = np.dtype([("size", "<u4"), ("flags", "<u2"), ("key_size", "<u2")])
# The free space lies between `lower` and `upper`. An overflow page has its count of pages in their place.
_HEADER_END = [("pad", "<u2"), ("flags", "<u2"), ("lower", "<u2"), ("upper", "<u2")]
_HEADERS = {
    16: np.dtype([("number", "<i8"), *_HEADER_END]),
    24: np.dtype([("number", "<i8"), ("transaction", "<u8"), *_HEADER_END]),
}


@dataclass(frozen=True)
class Nodes:
    """Entries of pages. What they say means nothing where they are not `sound`."""

    # In the file.
    offsets: Indices
    sound: Mask
    flags: Array
    keys: Blobs
    sizes: Indices
    # Where the value, or the number of its first overflow page, lies in the keys' buffer.
    inline: Indices
    # Where the first overflow page of the value starts, at most just past the end of the file.
    value_offsets: Indices

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | Indices | Mask) -> Nodes:
        return Nodes(*(column[rows] for column in vars(self).values()))

    @property
    def overflowing(self) -> Mask:
        mask: Mask = self.sound & (self.flags == IN_OVERFLOW)
        return mask

    @property
    def children(self) -> Indices:
        """For nodes of branch pages."""
        return self.sizes | self.flags.astype(np.int64) << 32


@dataclass(frozen=True)
class Pages:
    """The pages of one open file."""

    file: File
    geometry: Geometry

    @property
    def whole(self) -> int:
        """How many pages the file holds in full."""
        return self.file.size // self.geometry.page_size

    def lots(self, numbers: Indices | range) -> Iterator[Indices]:
        step = SPAN_BYTES // 4 // self.geometry.page_size
        return (np.asarray(numbers[first : first + step]) for first in range(0, len(numbers), step))

    def counts(self, numbers: Indices, kind: int) -> Indices:
        """How many nodes each page has, or -1 where it is no sound page of that kind."""
        lots = (self._counts(self._load(lot, self.geometry.header), lot, kind) for lot in self.lots(numbers))
        return np.concatenate([np.empty(0, np.int64), *lots])

    def nodes(self, numbers: Indices, kind: int = LEAF) -> tuple[Nodes, Indices]:
        """The nodes of these pages in order, and the pages' `counts`."""
        header, page_size = self.geometry[:2]
        loaded = self._load(numbers, page_size)
        counts = self._counts(loaded, numbers, kind)
        taken = np.maximum(counts, 0)
        starts = np.repeat(loaded.starts, taken)
        places = np.arange(len(starts)) - np.repeat(np.cumsum(taken) - taken, taken)
        within = wire.numbers_at(loaded.buffer, starts + header + 2 * places, "<u2").astype(np.int64)
        within += header * self.geometry.modern
        room = np.where(within >= header + 2 * np.repeat(taken, taken), page_size - within, 0)
        offsets = np.repeat(numbers, taken) * page_size + within
        return self._parse(loaded.buffer, starts + within, room, offsets, kind), counts

    def nodes_at(self, offsets: Indices, expected: int) -> Nodes:
        """Leaf nodes anywhere in the file. One of more than `expected` bytes takes a second read."""
        room = self.geometry.page_size - offsets % self.geometry.page_size
        loaded = self.file.gather(offsets, np.minimum(room, expected))
        nodes = self._parse(loaded.buffer, loaded.starts, loaded.sizes, offsets, LEAF)
        longer = np.flatnonzero(~nodes.sound)
        if not len(longer):
            return nodes
        needed = np.minimum(self._lengths(wire.numbers_at(loaded.buffer, loaded.starts, NODE)), room)
        loaded = wire.replaced(loaded, longer, self.file.gather(offsets[longer], needed[longer]))
        return self._parse(loaded.buffer, loaded.starts, loaded.sizes, offsets, LEAF)

    def cut_off(self, nodes: Nodes) -> Mask:
        ends = nodes.value_offsets + self.geometry.header + nodes.sizes
        return nodes.overflowing & (ends > self.file.size)

    def unshared(self, nodes: Nodes) -> Nodes:
        """Values cannot add up to more than the file, unless damage has pointed them at the same pages."""
        sound = np.cumsum(nodes.sizes * ~self.cut_off(nodes)) <= self.file.size
        sound = nodes.sound & (sound | ~nodes.overflowing)
        return replace(nodes, sound=sound, sizes=nodes.sizes * sound)

    def values(self, nodes: Nodes) -> Blobs:
        """Absent where the node or its overflow pages are damaged or cut off."""
        header, page_size = self.geometry[:2]
        inline = wire.only(
            Blobs(nodes.keys.buffer, nodes.inline, nodes.sizes), nodes.sound & ~nodes.overflowing
        )
        rows = np.flatnonzero(nodes.overflowing & ~self.cut_off(nodes))
        if not len(rows):
            return inline
        offsets, sizes = nodes.value_offsets[rows], nodes.sizes[rows]
        loaded = self._read(offsets, header + sizes)
        heads = self._heads(loaded)
        extent = (heads["upper"].astype(np.int64) << 16 | heads["lower"]) * page_size
        sound = self._is(loaded, heads, offsets // page_size, OVERFLOW) & (extent >= header + sizes)
        values = wire.only(Blobs(loaded.buffer, loaded.starts + header, sizes), sound)
        if inline.present.any():
            return wire.replaced(inline, rows, values)
        return wire.spread(values, rows, len(nodes))

    def _load(self, numbers: Indices, size: int) -> Blobs:
        there = (numbers >= 2) & (numbers < self.whole)
        return self._read(numbers * there * self.geometry.page_size, size * there)

    def _read(self, offsets: Indices, sizes: Indices) -> Blobs:
        return read_ranges(self.file, offsets, sizes, spare=int(sizes.sum()))

    def _heads(self, loaded: Blobs) -> Array:
        header = self.geometry.header
        return wire.numbers_at(loaded.buffer, loaded.starts, f"V{header}").view(_HEADERS[header])

    def _is(self, loaded: Blobs, heads: Array, numbers: Indices, kind: int) -> Mask:
        sound: Mask = (loaded.sizes > 0) & (heads["number"] == numbers) & (numbers <= self.geometry.last_page)
        if self.geometry.modern:
            sound &= heads["transaction"] <= self.geometry.transaction
        sound &= heads["flags"] & _PAGE_KINDS == kind
        return sound

    def _counts(self, loaded: Blobs, numbers: Indices, kind: int) -> Indices:
        header, page_size = self.geometry[:2]
        heads = self._heads(loaded)
        lower, upper = (
            heads[end].astype(np.int64) + header * self.geometry.modern for end in ("lower", "upper")
        )
        counts = (lower - header) // 2
        fits = (counts > 0) & (lower <= upper) & (upper + counts * NODE.itemsize <= page_size)
        return np.where(self._is(loaded, heads, numbers, kind) & fits, counts, -1)

    def _key_room(self, heads: Array) -> Indices:
        sizes: Indices = heads["key_size"].astype(np.int64)
        return sizes + (sizes & 1) if self.geometry.modern else sizes

    def _lengths(self, heads: Array) -> Indices:
        # A page number, and in 1.0 also a transaction and a count of pages.
        pointer_bytes = 24 if self.geometry.modern else 8
        inline = np.where(heads["flags"] == IN_OVERFLOW, pointer_bytes, heads["size"])
        lengths: Indices = NODE.itemsize + self._key_room(heads) + inline
        return lengths

    def _parse(self, buffer: Bytes, starts: Indices, room: Indices, offsets: Indices, kind: int) -> Nodes:
        heads = wire.numbers_at(buffer, starts, "<u8").view(NODE)
        if kind == BRANCH:
            sound = NODE.itemsize + self._key_room(heads) <= room
        else:
            sound = (
                (self._lengths(heads) <= room) & (heads["key_size"] > 0) & (heads["flags"] <= SUB_DATABASE)
            )
        keys = wire.only(Blobs(buffer, starts + NODE.itemsize, heads["key_size"].astype(np.int64)), sound)
        sizes = heads["size"].astype(np.int64) * sound
        inline = keys.starts + self._key_room(heads)
        numbers = np.minimum(wire.numbers_at(buffer, inline, "<u8"), self.whole + 1).astype(np.int64)
        return Nodes(
            offsets, sound, heads["flags"] * sound, keys, sizes, inline, numbers * self.geometry.page_size
        )
