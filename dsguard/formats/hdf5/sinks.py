"""Create an array in a new file, and fill it with rows as they arrive."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p

from dsguard import pulse
from dsguard.formats.arrays.model import Packing, Shape, cell
from dsguard.formats.hdf5 import elements
from dsguard.formats.hdf5.decoding import Buffer, shuffled
from dsguard.formats.hdf5.deflating import Deflater
from dsguard.formats.hdf5.filters import SHUFFLE, Filter, is_simple
from dsguard.formats.hdf5.library import spaces
from dsguard.formats.hdf5.opening import encoded
from dsguard.model.columns import Array, Blobs, Column, row_bytes

# A band of up to this many bytes is quick enough to read for the sake of one row.
KEPT_BAND_BYTES = 1 << 20
NEW_CHUNK_BYTES = 128 << 10
TASK_BYTES = 1 << 20
STEP_BYTES = 16 << 20


@dataclass(frozen=True)
class Design:
    """How an array is to be stored."""

    name: str
    # An h5py TypeID.
    type: Any
    # None for HDF5's null dataspace.
    shape: Shape | None
    chunk: Shape | None = None
    unlimited: tuple[bool, ...] = ()
    filters: tuple[Filter, ...] = ()
    fill: bytes = b""
    # Whether chunks that hold only the fill value stay unwritten.
    is_sparse: bool = False
    tracks_order: bool = False

    def for_rows(self, rows: int) -> Design:
        """With another number of rows, in chunks that make one row quick to read."""
        assert self.shape
        row_shape, itemsize = self.shape[1:], self.type.get_size()
        chunk, nbytes = self.chunk, max(prod(row_shape) * itemsize, 1)
        if self.is_sparse:
            # A row that shared its chunk with a written one could not stay unwritten.
            chunk = (max(4096 // nbytes, 1), *row_shape)
        elif chunk and chunk[0] > 1 and chunk[0] * nbytes > KEPT_BAND_BYTES:
            chunk = (max(NEW_CHUNK_BYTES // nbytes, 1), *row_shape)
        return replace(self, shape=(rows, *row_shape), chunk=chunk)


def create(root: Any, design: Design) -> Any:
    shape, plist, options = design.shape, h5p.create(h5p.DATASET_CREATE), {}
    element = elements.element_of(design.type)
    unlimited = design.unlimited or (False,) * len(shape or ())
    if shape and design.chunk and all(side or free for side, free in zip(shape, unlimited, strict=True)):
        plist.set_chunk(
            tuple(min(side, whole or side) for side, whole in zip(design.chunk, shape, strict=True))
        )
        limits = tuple(None if free else side for side, free in zip(shape, unlimited, strict=True))
        options = {"chunks": plist.get_chunk(), "maxshape": limits}
        for filter in design.filters:
            plist.set_filter(*filter)
    elif element.is_plain and not design.is_sparse:
        plist.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        plist.set_fill_time(h5d.FILL_TIME_NEVER)
    fill = np.frombuffer(design.fill, element.dtype)[0] if design.fill else None
    type, order = h5py.Datatype(design.type), design.tracks_order
    return root.create_dataset(
        encoded(design.name), shape, type, dcpl=plist, fillvalue=fill, track_order=order, **options
    ).id


class Sink:
    """Plain rows go straight to the array's offset, and simple chunks are packed here, on several threads."""

    def __init__(self, root: Any, design: Design, descriptor: int, pool: Executor) -> None:
        self._array, self._design, self._descriptor, self._pool = (
            create(root, design),
            design,
            descriptor,
            pool,
        )
        self._element = elements.element_of(design.type)
        self._shape: Shape = design.shape or (1,)
        self._packing: Packing | None = self._element.packing(self._shape)
        plist = self._array.get_create_plist()
        self._chunk: Shape | None = plist.get_chunk() if plist.get_layout() == h5d.CHUNKED else None
        self._cell = cell(self._element.dtype.itemsize)
        self._fill = np.frombuffer(design.fill or bytes(self._cell.itemsize), self._cell)[0]
        self._deflater = Deflater()
        self._waiting: list[Array] = []
        self._done = self._given = 0

    def append(self, column: Column) -> None:
        if not len(column) or not prod(self._shape):
            return
        self._given += len(column)
        if isinstance(column, Blobs):
            assert self._packing
            self._through_library(
                elements.from_blobs(column, self._element.dtype, self._shape[1:], self._packing)
            )
            return
        rows = row_bytes(column).view(self._cell).reshape(len(column), *self._shape[1:])
        band = self._chunk[0] if self._chunk else 1
        ready = (
            self._given if self._given == self._shape[0] else self._given - self._given % band
        ) - self._done
        if self._waiting and ready:
            # Only the first band needs joining to what is left over.
            joined = min(band, ready) - sum(map(len, self._waiting))
            self._put(np.concatenate([*self._waiting, rows[:joined]]))
            self._waiting, rows, ready = [], rows[joined:], ready - min(band, ready)
        step = max(STEP_BYTES // (band * prod(self._shape[1:]) * self._cell.itemsize), 1) * band
        for first in range(0, ready, step):
            self._put(rows[first : min(first + step, ready)])
        if len(rows) > ready:
            self._waiting.append(rows[ready:].copy())

    def _put(self, rows: Array) -> None:
        if self._design.is_sparse and self._is_blank(rows):
            self._done += len(rows)
        elif not self._element.is_plain or not is_simple(self._design.filters):
            self._through_library(rows)
        elif self._chunk:
            self._write_chunks(rows, self._chunk)
        elif (offset := self._array.get_offset()) and self._array.get_storage_size():
            self._write_at(offset + self._done * rows[:1].nbytes, row_bytes(rows).reshape(-1).data)
            self._done += len(rows)
        else:
            self._through_library(rows)
        pulse.beat()

    def _is_blank(self, block: Array) -> bool:
        return bool((block == self._fill).all())

    def _write_at(self, offset: int, data: memoryview) -> None:
        while data:
            written = os.pwrite(self._descriptor, data, offset)
            offset, data = offset + written, data[written:]

    def _through_library(self, rows: Array) -> None:
        box = (self._done, *[0] * (len(self._shape) - 1)), (len(rows), *self._shape[1:])
        self._array.write(*spaces(self._array, *box), rows, elements.memory_type(self._array.get_type()))
        self._done += len(rows)

    def _write_chunks(self, rows: Array, chunk: Shape) -> None:
        corners = list(_corners(rows.shape, chunk))
        step = max(TASK_BYTES // (prod(chunk) * rows.itemsize), 1)
        lots = [corners[first : first + step] for first in range(0, len(corners), step)]
        # Before any thread does, so that it is always the first stored chunk that chooses the library.
        for corner in corners if self._design.filters else ():
            if self._deflater.has_chosen:
                break
            self._pack(rows, corner, chunk)
        run = self._pool.map if self._design.filters else map
        for lot, chunks in zip(
            lots, run(lambda lot: [self._pack(rows, at, chunk) for at in lot], lots), strict=True
        ):
            for (first, *inner), data in zip(lot, chunks, strict=True):
                if data is not None:
                    self._array.write_direct_chunk((self._done + first, *inner), data)
        self._done += len(rows)

    def _pack(self, rows: Array, corner: Shape, chunk: Shape) -> Buffer | None:
        block = rows[tuple(slice(start, start + side) for start, side in zip(corner, chunk, strict=True))]
        if self._design.is_sparse and self._is_blank(block):
            return None
        if block.shape != chunk:
            inside, block = block, np.full(chunk, self._fill)
            block[tuple(map(slice, inside.shape))] = inside
        data: Buffer = row_bytes(block).reshape(-1).data
        for filter in self._design.filters:
            if filter.number == SHUFFLE:
                data = shuffled(data, rows.itemsize, undo=False)
            else:
                data = self._deflater.compress(data, filter.options[0])
        return data


def _corners(shape: Shape, chunk: Shape) -> Iterator[Shape]:
    return product(*(range(0, whole, side) for whole, side in zip(shape, chunk, strict=True)))
