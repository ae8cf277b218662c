"""Values of varying length, read from the global heap without copying them.

The array itself holds a pointer per value: its length, the address of a heap block, and its index there.
A block starts with "GCOL" and its size; each value in it has a header with its index and size.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dsguard.formats.arrays.model import CUT_OFF, Fault, Rows, Source, damage, unreadable
from dsguard.formats.arrays.session import HELD_BYTES, Session
from dsguard.model.columns import Array, Blobs, Indices
from dsguard.storage import File

# For the 8-byte addresses and lengths that all but a few files have.
POINTER = np.dtype([("length", "<u4"), ("block", "<u8"), ("index", "<u4")])
BLOCK_HEADER = np.dtype([("signature", "S5"), ("reserved", "V3"), ("size", "<u8")])
VALUE_HEADER = struct.Struct("<H6xQ")
MIN_BLOCK_BYTES = 4096
MAX_BLOCK_BYTES = 1 << 30

DAMAGED = damage("points into a damaged heap block")
TOO_LARGE = unreadable("lies in a heap block of more than 1 GiB, the limit")


@dataclass(frozen=True)
class Heap(Source):
    pointers: Source
    file: str
    # Where addresses count from, and where the file should end.
    base: int
    end: int
    itemsize: int

    @property
    def seekable(self) -> bool:
        return self.pointers.seekable

    def within(self, rows: range) -> Heap:
        return replace(self, pointers=self.pointers.within(rows))

    def sizes(self, session: Session, rows: Indices) -> Indices:
        pointers, _ = self._pointers(session, rows)
        return np.minimum(pointers["length"].astype(np.int64) * self.itemsize, session.file(self.file).size)

    def read(self, session: Session, rows: Indices) -> Rows:
        pointers, unread = self._pointers(session, rows)
        # An empty value is looked up too, since its length may be the damage.
        file, wanted = session.file(self.file), np.flatnonzero(pointers["block"])
        addresses = np.minimum(pointers["block"][wanted], 1 << 62).astype(np.int64) + self.base
        offsets, block = np.unique(addresses, return_inverse=True)
        keys = block << 32 | pointers["index"][wanted]
        sizes = pointers["length"][wanted].astype(np.int64) * self.itemsize
        block_sizes = _block_sizes(file, offsets)
        too_large = (block_sizes > MAX_BLOCK_BYTES) & (offsets + block_sizes <= file.size)
        values = _values(file, offsets, block_sizes * (block_sizes <= MAX_BLOCK_BYTES), keys)
        found = values.sizes == sizes
        starts, lengths = np.zeros((2, len(rows)), np.int64)
        starts[wanted], lengths[wanted] = values.starts, sizes * found
        result = Rows(Blobs(values.buffer, starts, lengths), unread)
        beyond = (addresses + np.maximum(block_sizes[block], BLOCK_HEADER.itemsize) > file.size) & (
            file.size < self.end
        )
        skipped = too_large[block]
        for fault, failed in (
            (TOO_LARGE, skipped),
            (CUT_OFF, ~found & beyond),
            (DAMAGED, ~found & ~beyond & ~skipped),
        ):
            if failed.any():
                result.blame(fault, wanted[failed])
        return result

    def _pointers(self, session: Session, rows: Indices) -> tuple[Array, dict[Fault, Array]]:
        got = self.pointers.read(session, rows)
        assert not isinstance(got.column, Blobs)
        pointers = got.column.reshape(-1).view(POINTER)
        pointers["length"][pointers["block"] == 0] = 0
        for failed in got.faults.values():
            pointers[failed] = 0
        return pointers, got.faults


def _block_sizes(file: File, offsets: Indices) -> Indices:
    """0 where there is no block."""
    present = offsets + BLOCK_HEADER.itemsize <= file.size
    heads = file.gather(offsets[present], np.full(np.count_nonzero(present), BLOCK_HEADER.itemsize))
    headers = heads.buffer.view(BLOCK_HEADER)
    is_block = (headers["signature"] == b"GCOL\1") & (headers["size"] >= MIN_BLOCK_BYTES)
    sizes = np.zeros(len(offsets), np.int64)
    sizes[present] = np.where(is_block, np.minimum(headers["size"], 1 << 61), 0)
    return sizes


def _values(file: File, offsets: Indices, block_sizes: Indices, keys: Indices) -> Blobs:
    """The value for each key, which is a block's position among the offsets and an index in that block."""
    edges = np.flatnonzero(np.diff((np.cumsum(block_sizes) - block_sizes) // HELD_BYTES)) + 1
    lots, places = [], []
    for lot in np.split(np.arange(len(offsets)), edges):
        blocks = file.gather(offsets[lot], block_sizes[lot])
        places.append(np.flatnonzero(np.isin(keys >> 32, lot)))
        values = _look_up(blocks, lot, block_sizes[lot], keys[places[-1]])
        # Scattered values would keep too much of their blocks in memory.
        lots.append(values.copy() if len(edges) else values)
    return Blobs.concatenate(lots)[np.argsort(np.concatenate(places))] if len(edges) else lots[0]


def _look_up(blocks: Blobs, positions: Indices, stated: Indices, keys: Indices) -> Blobs:
    listed = [(-1, 0, -1)]
    for position, start, block, size in zip(
        positions.tolist(), blocks.starts.tolist(), blocks, stated.tolist(), strict=True
    ):
        try:
            listed += [
                (position << 32 | index, start + at, length) for index, at, length in _walk(block, size)
            ]
        except ValueError:
            continue
    table = np.array(listed)
    table = table[np.argsort(table[:, 0], kind="stable")]
    nearest = np.searchsorted(table[:, 0], keys, "right") - 1
    _, starts, sizes = table[np.where(table[nearest, 0] == keys, nearest, 0)].T
    return Blobs(blocks.buffer, starts, sizes)


def _walk(block: memoryview, size: int) -> Iterator[tuple[int, int, int]]:
    """The index, start and size of each whole value. The block is shorter than its size in a cut-off file.

    Raises ValueError where HDF5 would refuse the whole block.
    """
    at, header = BLOCK_HEADER.itemsize, VALUE_HEADER.size
    while at + header <= len(block):
        index, length = VALUE_HEADER.unpack_from(block, at)
        # Index 0 is free space, whose size includes its header.
        step = header + (length + 7 & ~7) if index else length
        if step < header or at + step > size:
            raise ValueError
        if index and at + header + length <= len(block):
            yield index, at + header, length
        at += step
