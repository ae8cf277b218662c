"""Chunked arrays, read from a table of where each chunk lies.

The chunks that hold the same rows form a band. They are numbered band by band, so the table is in row order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from math import prod

import deflate
import numpy as np

from dsguard import pulse
from dsguard.formats.arrays.contiguous import stretches
from dsguard.formats.arrays.model import Fault, Rows, Shape, Source, cell, damage
from dsguard.formats.arrays.session import HELD_BYTES, Session, Spill, inflated, pieces
from dsguard.formats.hdf5.filters import GZIP, SHUFFLE, Filter, is_simple
from dsguard.model.columns import Array, Indices
from dsguard.storage import File

# `skipped` has a bit for each filter that was left out for this chunk.
ENTRY = np.dtype([("number", "i8"), ("offset", "i8"), ("size", "u4"), ("skipped", "u1")])
LOT_BYTES = 4 << 20

Buffer = bytes | bytearray | memoryview


def grid_of(shape: Shape, chunk: Shape) -> Shape:
    return tuple(-(-whole // side) for whole, side in zip(shape, chunk, strict=True))


def shuffled(data: Buffer, width: int, *, undo: bool) -> memoryview:
    """The shuffle filter stores the first bytes of all elements, then the second bytes, and so on."""
    source = np.frombuffer(data, np.uint8)
    result, count = np.empty_like(source), len(source) // width
    planes, elements = (source, result) if undo else (result, source)
    for byte in range(width):
        plane, spread = planes[byte * count : (byte + 1) * count], elements[byte : count * width : width]
        np.copyto(*((spread, plane) if undo else (plane, spread)))
    result[count * width :] = source[count * width :]
    return result.data


@dataclass(frozen=True)
class Chunked(Source):
    file: str
    path: bytes
    shape: Shape
    chunk: Shape
    itemsize: int
    filters: tuple[Filter, ...]
    # The chunks that the file holds in full, by number.
    table: Array
    fill: bytes = b""

    @cached_property
    def grid(self) -> Shape:
        return grid_of(self.shape, self.chunk)

    @cached_property
    def tiles(self) -> int:
        """The number of chunks in a band."""
        return prod(self.grid[1:])

    @cached_property
    def chunk_bytes(self) -> int:
        return prod(self.chunk) * self.itemsize

    @property
    def band(self) -> int:
        return self.chunk[0] if self.filters else 1

    @property
    def seekable(self) -> bool:
        return not self.filters and self.tiles == 1

    @property
    def streams(self) -> bool:
        """Whether a chunk can be decoded without holding all of it."""
        return [filter.number for filter in self.filters] in ([], [GZIP])

    def within(self, rows: range) -> "Chunked":
        bands = np.array([rows.start // self.chunk[0], -(-rows.stop // self.chunk[0])])
        return replace(
            self, table=self.table[slice(*np.searchsorted(self.table["number"], bands * self.tiles))]
        )

    def flattened(self) -> tuple[Source, Shape]:
        return _ChunkList(self), (len(self.table), prod(self.chunk))

    def read(self, session: Session, rows: Indices) -> Rows:
        # Each run of rows within a band needs one slice of each of the band's chunks.
        places, counts = stretches(rows, self.chunk[0])
        bands, firsts = np.divmod(rows[places], self.chunk[0])
        numbers = np.ascontiguousarray(self.table["number"])
        low, high = np.searchsorted(numbers, [bands * self.tiles, (bands + 1) * self.tiles])
        run = np.repeat(np.arange(len(places)), high - low)
        entries = self.table[np.arange(len(run)) + (high - np.cumsum(high - low))[run]]
        slab, shape = self.chunk_bytes // self.chunk[0], (len(rows), *self.shape[1:])
        starts, sizes = firsts[run] * slab, counts[run] * slab
        is_complete = len(run) == len(places) * self.tiles
        if not self.filters and is_complete and self.chunk[1:] == self.shape[1:]:
            data = session.file(self.file).gather(entries["offset"] + starts, sizes).buffer
            return Rows(data.view(cell(self.itemsize)).reshape(shape))
        out = np.empty(shape, cell(self.itemsize))
        if not is_complete:
            out[...] = np.frombuffer(self.fill or bytes(self.itemsize), out.dtype)[0]
        result = Rows(out)
        slices = self._slices(session, entries, starts, sizes)
        tiles = (entries["number"] % self.tiles).tolist()
        for place, count, tile, piece in zip(
            places[run].tolist(), counts[run].tolist(), tiles, slices, strict=True
        ):
            if isinstance(piece, Fault):
                result.blame(piece, slice(place, place + count))
            else:
                outer, inner = self._tile(tile)
                block = np.ndarray((count, *self.chunk[1:]), out.dtype, piece)
                out[(slice(place, place + count), *outer)] = block[inner]
        return result

    def _tile(self, tile: int) -> tuple[list[slice], tuple[slice, ...]]:
        """Where a chunk lies within a row, and the part of the chunk that is inside the array."""
        outer, inner = [], []
        for whole, side, count in zip(self.shape[:0:-1], self.chunk[:0:-1], self.grid[:0:-1], strict=True):
            tile, step = divmod(tile, count)
            outer.append(slice(step * side, (step + 1) * side))
            inner.append(slice(whole - step * side))
        return outer[::-1], (slice(None), *inner[::-1])

    def _slices(
        self, session: Session, entries: Array, starts: Indices, sizes: Indices
    ) -> Iterator[Buffer | Fault]:
        """These bytes of each chunk. A band that is needed in part is kept, since the rest comes next."""
        if not self.filters:
            yield from _gathered(session.file(self.file), entries["offset"] + starts, sizes)
            return
        bands = entries["number"] // self.tiles
        inside = np.minimum(self.shape[0] - bands * self.chunk[0], self.chunk[0])
        is_whole = (sizes == inside * (self.chunk_bytes // self.chunk[0])) & (self.chunk_bytes <= HELD_BYTES)
        edges = np.flatnonzero(np.diff(np.where(is_whole, -1, bands), prepend=-2, append=-2)).tolist()
        for first, stop in pairwise(edges):
            if is_whole[first]:
                yield from self.decoded(session, entries[first:stop])
                continue
            band = int(bands[first])
            spill, where = session.hold((self.file, self.path), band, partial(self._spilled, session, band))
            for number, start, size in np.stack([entries["number"], starts, sizes], 1)[first:stop].tolist():
                place = where[number]
                yield place if isinstance(place, Fault) else spill.array(place + start, size).data

    @contextmanager
    def _spilled(self, session: Session, band: int) -> Iterator[tuple[Spill, dict[int, int | Fault]]]:
        """A band's chunks decoded, and where each one starts."""
        entries = self.within(range(band * self.chunk[0], band * self.chunk[0] + 1)).table
        where: dict[int, int | Fault] = {}
        with Spill(len(entries) * self.chunk_bytes) as spill:
            if self.streams and self.chunk_bytes > HELD_BYTES:
                for number, offset, size, skipped in entries.tolist():
                    where[number] = self._stream(
                        pieces(session.file(self.file), offset, size), skipped, spill, offset
                    )
            else:
                for number, chunk in zip(
                    entries["number"].tolist(), self.decoded(session, entries), strict=True
                ):
                    where[number] = chunk if isinstance(chunk, Fault) else spill.size
                    spill.append(b"" if isinstance(chunk, Fault) else chunk)
            yield spill, where

    def _stream(self, packed: Iterator[memoryview], skipped: int, spill: Spill, offset: int) -> int | Fault:
        start = spill.size
        try:
            for piece in packed if skipped else inflated(packed, wrapped=True):
                spill.append(piece)
                if spill.size - start > self.chunk_bytes:
                    break
        except ValueError as error:
            return _damaged(offset, str(error))
        return start if spill.size - start == self.chunk_bytes else _damaged(offset, "it has the wrong size")

    def decoded(self, session: Session, entries: Array) -> Iterator[Buffer | Fault]:
        if not is_simple(self.filters):
            yield from (self._through_library(session, *entry[:2]) for entry in entries.tolist())
            return
        stored = _gathered(session.file(self.file), entries["offset"], entries["size"].astype(np.int64))
        for (number, offset, _, skipped), data in zip(entries.tolist(), stored, strict=True):
            try:
                yield self._unfiltered(data, skipped)
            except deflate.DeflateError:
                # A writer may leave the chunks at an array's edge unfiltered, and only the library knows.
                is_plain = len(data) == self.chunk_bytes
                yield (
                    self._through_library(session, number, offset)
                    if is_plain
                    else _damaged(offset, "it does not inflate")
                )

    def _unfiltered(self, data: Buffer, skipped: int) -> Buffer:
        for position in reversed(range(len(self.filters))):
            filter = self.filters[position]
            if skipped >> position & 1:
                continue
            if filter.number == SHUFFLE:
                width = filter.options[0] if filter.options else 1
                data = shuffled(data, width, undo=True) if 1 < width < len(data) else data
            else:
                data = deflate.zlib_decompress(data, self.chunk_bytes)
        if len(data) != self.chunk_bytes:
            raise deflate.DeflateError
        return data

    def _through_library(self, session: Session, number: int, offset: int) -> Buffer | Fault:
        from dsguard.formats.hdf5 import library

        pulse.beat()
        corner = tuple((np.array(np.unravel_index(number, self.grid)) * self.chunk).tolist())
        try:
            return library.read_chunk(library.open_array(session, self.file, self.path), corner, self.chunk)
        except ValueError as error:
            return _damaged(offset, str(error))


@dataclass(frozen=True)
class _ChunkList(Source):
    """The stored chunks of an array as the rows of another, with zeros past the array's edges."""

    whole: Chunked
    first: int = 0

    def within(self, rows: range) -> "_ChunkList":
        table = self.whole.table[rows.start - self.first : rows.stop - self.first]
        return _ChunkList(replace(self.whole, table=table), rows.start)

    def read(self, session: Session, rows: Indices) -> Rows:
        whole, entries = self.whole, self.whole.table[rows - self.first]
        out = np.zeros((len(rows), *whole.chunk), cell(whole.itemsize))
        result = Rows(out.reshape(len(rows), -1))
        for row, chunk in enumerate(whole.decoded(session, entries)):
            if isinstance(chunk, Fault):
                result.blame(chunk, slice(row, row + 1))
                continue
            corner = np.array(np.unravel_index(entries["number"][row], whole.grid)) * whole.chunk
            inside = tuple(map(slice, whole.shape - corner))
            out[row][inside] = np.ndarray(whole.chunk, out.dtype, chunk)[inside]
        return result


def _damaged(offset: int, why: str) -> Fault:
    return damage(f"lies in a damaged chunk at byte {offset:,}: {why}")


def _gathered(file: File, offsets: Indices, sizes: Indices) -> Iterator[memoryview]:
    """Ranges of a file, fetched in lots that stay in the processor's cache."""
    edges = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // LOT_BYTES)) + 1
    for lot_offsets, lot_sizes in zip(np.split(offsets, edges), np.split(sizes, edges), strict=True):
        yield from file.gather(lot_offsets, lot_sizes)
