"""Chunked arrays, read from a table of where each chunk lies.

The chunks that hold the same rows form a band. They are numbered band by band, so the table is in row order.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from math import prod

import numpy as np

from dsguard.formats.arrays.contiguous import stretches
from dsguard.formats.arrays.model import Fault, Rows, Shape, Source, cell
from dsguard.formats.arrays.session import HELD_BYTES, Session
from dsguard.formats.hdf5.decoding import Buffer, Decoder, in_lots
from dsguard.model.columns import Array, Indices
from dsguard.storage.ranges import read_ranges


def grid_of(shape: Shape, chunk: Shape) -> Shape:
    return tuple(-(-whole // side) for whole, side in zip(shape, chunk, strict=True))


@dataclass(frozen=True)
class Chunked(Source):
    decoder: Decoder
    shape: Shape
    # The chunks that the file holds in full, by number.
    table: Array
    fill: bytes = b""

    @property
    def band(self) -> int:
        return self._depth if self.decoder.filters else 1

    @property
    def seekable(self) -> bool:
        return not self.decoder.filters and self._tiles == 1

    @property
    def _depth(self) -> int:
        """The number of rows in a band."""
        return self.decoder.chunk[0]

    @property
    def _tiles(self) -> int:
        """The number of chunks in a band."""
        return prod(self.decoder.grid[1:])

    def within(self, rows: range) -> Chunked:
        bands = (rows.start // self._depth, -(-rows.stop // self._depth))
        first, stop = (bisect_left(self.table["number"], band * self._tiles) for band in bands)
        return replace(self, table=self.table[first:stop])

    def flattened(self) -> tuple[Source, Shape]:
        return _ChunkList(self), (len(self.table), prod(self.decoder.chunk))

    def read(self, session: Session, rows: Indices) -> Rows:
        # Each run of rows within a band needs one slice of each of the band's chunks.
        decoder, tiles = self.decoder, self._tiles
        places, counts = stretches(rows, self._depth)
        bands, firsts = np.divmod(rows[places], self._depth)
        low, high = np.searchsorted(self.table["number"], [bands * tiles, (bands + 1) * tiles])
        run = np.repeat(np.arange(len(places)), high - low)
        entries = self.table[np.arange(len(run)) + (high - np.cumsum(high - low))[run]]
        slab, shape = decoder.chunk_bytes // self._depth, (len(rows), *self.shape[1:])
        starts, sizes = firsts[run] * slab, counts[run] * slab
        is_complete, holds_whole_rows = len(run) == len(places) * tiles, decoder.chunk[1:] == self.shape[1:]
        if not decoder.filters and is_complete and holds_whole_rows:
            data = read_ranges(session.file(decoder.file), entries["offset"] + starts, sizes).buffer
            return Rows(data.view(cell(decoder.itemsize)).reshape(shape))
        out = np.empty(shape, cell(decoder.itemsize))
        if not is_complete:
            out[...] = np.frombuffer(self.fill or bytes(decoder.itemsize), out.dtype)[0]
        result, flat, tile_at = Rows(out), out.reshape(-1).view(np.uint8).data, cache(self._tile)
        jobs = np.stack([places[run], counts[run], entries["number"] % tiles], axis=1).tolist()
        for (place, count, tile), piece in zip(
            jobs, self._slices(session, entries, starts, sizes), strict=True
        ):
            if isinstance(piece, Fault):
                result.blame(piece, slice(place, place + count))
            elif holds_whole_rows:
                flat[place * slab : (place + count) * slab] = memoryview(piece)[: count * slab]
            else:
                outer, inner = tile_at(tile)
                block = np.ndarray((count, *decoder.chunk[1:]), out.dtype, piece)
                out[place : place + count][outer] = block[inner]
        return result

    def _tile(self, tile: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """Where a chunk lies within the rows, and the part of the chunk that is inside the array."""
        axes = list(zip(self.decoder.corner(tile), self.decoder.chunk, self.shape, strict=True))[1:]
        outer = (slice(start, start + side) for start, side, _ in axes)
        inner = (slice(whole - start) for start, _, whole in axes)
        return (slice(None), *outer), (slice(None), *inner)

    def _slices(
        self, session: Session, entries: Array, starts: Indices, sizes: Indices
    ) -> Iterator[Buffer | Fault]:
        """These bytes of each chunk. A band that is needed in part is kept, since the rest comes next."""
        decoder, nbytes = self.decoder, self.decoder.chunk_bytes
        if not decoder.filters:
            yield from in_lots(session.file(decoder.file), entries["offset"] + starts, sizes)
            return
        tops = entries["number"] // self._tiles * self._depth
        inside = np.minimum(self.shape[0] - tops, self._depth)
        is_whole = (sizes == inside * (nbytes // self._depth)) & (nbytes <= HELD_BYTES)
        edges = np.flatnonzero(np.diff(np.where(is_whole, -1, tops), prepend=-2, append=-2))
        for first, stop in pairwise(edges.tolist()):
            if is_whole[first]:
                yield from decoder.decoded(session, entries[first:stop])
                continue
            top = int(tops[first])
            decode = partial(decoder.spilled, session, self.within(range(top, top + 1)).table)
            spill, where = session.hold(decoder, top, decode)
            wanted = np.stack([entries["number"][first:stop], starts[first:stop], sizes[first:stop]], axis=1)
            for number, start, size in wanted.tolist():
                place = where[number]
                yield place if isinstance(place, Fault) else spill.array(place + start, size).data


@dataclass(frozen=True)
class _ChunkList(Source):
    """The stored chunks of an array as the rows of another, with zeros past the array's edges."""

    whole: Chunked
    first: int = 0

    def within(self, rows: range) -> _ChunkList:
        table = self.whole.table[rows.start - self.first : rows.stop - self.first]
        return _ChunkList(replace(self.whole, table=table), rows.start)

    def read(self, session: Session, rows: Indices) -> Rows:
        decoder, entries = self.whole.decoder, self.whole.table[rows - self.first]
        out = np.zeros((len(rows), *decoder.chunk), cell(decoder.itemsize))
        result = Rows(out.reshape(len(rows), -1))
        for row, chunk in enumerate(decoder.decoded(session, entries)):
            if isinstance(chunk, Fault):
                result.blame(chunk, slice(row, row + 1))
            else:
                inside = tuple(
                    map(slice, np.subtract(self.whole.shape, decoder.corner(entries["number"][row])))
                )
                out[row][inside] = np.ndarray(decoder.chunk, out.dtype, chunk)[inside]
        return result
