"""From the entries of a chunk table to the chunks' plain bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod

import deflate
import numpy as np

from dsguard import pulse
from dsguard.formats.arrays.model import Fault, Shape, damage
from dsguard.formats.arrays.session import HELD_BYTES, Session, Spill, inflated, pieces
from dsguard.formats.hdf5.filters import GZIP, Filter, is_simple
from dsguard.model.columns import Array, Indices
from dsguard.payloads import wire
from dsguard.storage import File
from dsguard.storage.ranges import read_ranges

# `skipped` has a bit for each filter that was left out for this chunk.
ENTRY = np.dtype([("number", "i8"), ("offset", "i8"), ("size", "u4"), ("skipped", "u1")])
LOT_BYTES = 4 << 20

type Buffer = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Decoder:
    file: str
    path: bytes
    # The shape of a chunk, and how many there are along each axis.
    chunk: Shape
    grid: Shape
    itemsize: int
    filters: tuple[Filter, ...]

    @property
    def chunk_bytes(self) -> int:
        return prod(self.chunk) * self.itemsize

    @property
    def streams(self) -> bool:
        """Whether a chunk can be decoded without holding all of it."""
        return [filter.number for filter in self.filters] in ([], [GZIP]) and not any(
            filter.has_invalid_options for filter in self.filters
        )

    def corner(self, number: int) -> Shape:
        return tuple((np.array(np.unravel_index(number, self.grid)) * self.chunk).tolist())

    def decoded(self, session: Session, entries: Array) -> Iterator[Buffer | Fault]:
        if not is_simple(self.filters):
            yield from (self._through_library(session, *entry[:2]) for entry in entries.tolist())
            return
        stored = in_lots(session.file(self.file), entries["offset"], entries["size"].astype(np.int64))
        nbytes, steps = self.chunk_bytes, list(enumerate(self.filters))[::-1]
        for (number, offset, size, skipped), data in zip(entries.tolist(), stored, strict=True):
            plain = _unfiltered(data, steps, skipped, nbytes)
            if plain is None and size == nbytes:
                # A writer may leave the chunks at an array's edge unfiltered, and only the library knows.
                yield self._through_library(session, number, offset)
            else:
                yield _damaged(offset, "it does not inflate") if plain is None else plain

    @contextmanager
    def spilled(self, session: Session, entries: Array) -> Iterator[tuple[Spill, dict[int, int | Fault]]]:
        """Chunks decoded one after another, and where each one starts, by its number."""
        where: dict[int, int | Fault] = {}
        with Spill(len(entries) * self.chunk_bytes) as spill:
            if self.streams and self.chunk_bytes > HELD_BYTES:
                for number, offset, size, skipped in entries.tolist():
                    packed = pieces(session.file(self.file), offset, size)
                    plain = packed if skipped & 1 else inflated(packed, wrapped=True)
                    where[number] = self._streamed(plain, spill, offset)
                    if isinstance(where[number], Fault) and size == self.chunk_bytes:
                        where[number] = _appended(self._through_library(session, number, offset), spill)
            else:
                numbers = entries["number"].tolist()
                for number, chunk in zip(numbers, self.decoded(session, entries), strict=True):
                    where[number] = _appended(chunk, spill)
            yield spill, where

    def _streamed(self, plain: Iterator[Buffer], spill: Spill, offset: int) -> int | Fault:
        start = spill.size
        try:
            for piece in plain:
                spill.append(piece)
                if spill.size - start > self.chunk_bytes:
                    break
        except ValueError as error:
            return _damaged(offset, str(error))
        return start if spill.size - start == self.chunk_bytes else _damaged(offset, "it has the wrong size")

    def _through_library(self, session: Session, number: int, offset: int) -> Buffer | Fault:
        from dsguard.formats.hdf5 import library

        pulse.beat()
        array = library.open_array(session, self.file, self.path)
        try:
            return library.read_chunk(array, self.corner(number), self.chunk)
        except ValueError as error:
            return _damaged(offset, str(error))


def _appended(chunk: Buffer | Fault, spill: Spill) -> int | Fault:
    if isinstance(chunk, Fault):
        return chunk
    start = spill.size
    spill.append(chunk)
    return start


def _unfiltered(data: Buffer, steps: list[tuple[int, Filter]], skipped: int, nbytes: int) -> Buffer | None:
    for position, filter in steps:
        if skipped >> position & 1:
            continue
        if filter.has_invalid_options:
            return None
        if filter.number == GZIP:
            try:
                data = deflate.zlib_decompress(data, nbytes)
            except deflate.DeflateError:
                return None
        elif 1 < filter.options[0] < len(data):
            data = shuffled(data, filter.options[0], undo=True)
    return data if len(data) == nbytes else None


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


def _damaged(offset: int, why: str) -> Fault:
    return damage(f"lies in a damaged chunk at byte {offset:,}: {why}")


def in_lots(file: File, offsets: Indices, sizes: Indices) -> Iterator[memoryview]:
    """Ranges of a file, fetched in lots that stay in the processor's cache."""
    for lot in wire.lots(sizes, LOT_BYTES):
        yield from read_ranges(file, offsets[lot], sizes[lot])
