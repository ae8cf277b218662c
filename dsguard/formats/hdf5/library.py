"""Rows through the HDF5 library, for the layouts and types that are not read by offset."""

from contextlib import nullcontext
from typing import Any

import h5py
import numpy as np
from h5py import h5o, h5s

from dsguard import pulse
from dsguard.formats.arrays.contiguous import stretches
from dsguard.formats.arrays.model import Packing, Rows, Shape, cell, damage
from dsguard.formats.arrays.session import Session
from dsguard.formats.hdf5 import elements
from dsguard.formats.hdf5.filters import filters_of
from dsguard.formats.hdf5.opening import FAILURES, opened, reason
from dsguard.model.columns import Indices
from dsguard.storage.base import storage_error


def open_array(session: Session, file: str, path: bytes, *, by_name: bool = False) -> Any:
    """`by_name` lets HDF5 open the file itself, which it must in order to find virtual sources."""

    def load() -> Any:
        if by_name:
            import hdf5plugin  # noqa: F401 - the sources may have any filter

            root = session.hold(("named", file), file, lambda: h5py.File(file, "r", locking=False))
        else:
            root = session.hold(("hdf5", file), file, lambda: opened(file)).root
        array = h5o.open(root.id, path)
        if not all(filter.is_available for filter in filters_of(array.get_create_plist())):
            raise ValueError("a filter is missing")
        return nullcontext(array)

    return session.hold(("array", file, path), path, load)


def spaces(array: Any, corner: Shape, shape: Shape, extent: Shape | None = None) -> tuple[Any, Any]:
    """A box of an array, and its place at the start of a block of memory of the given extent."""
    if not array.rank:
        return h5s.ALL, h5s.ALL
    memory, stored = h5s.create_simple(extent or shape), array.get_space()
    memory.select_hyperslab((0,) * len(shape), shape)
    stored.select_hyperslab(corner, shape)
    return memory, stored


def read_chunk(array: Any, corner: Shape, chunk: Shape) -> memoryview:
    """Raises ValueError if it is damaged."""
    type = array.get_type()
    inside = tuple(
        min(side, whole - start) for side, whole, start in zip(chunk, array.shape, corner, strict=True)
    )
    values = np.zeros(chunk, cell(type.get_size()))
    try:
        array.read(*spaces(array, corner, inside, chunk), values, type)
    except FAILURES as error:
        raise ValueError(reason(error)) from error
    return values.reshape(-1).view(np.uint8).data


def read_rows(array: Any, file: str, rows: Indices, band: int, packing: Packing | None) -> Rows:
    element, type = elements.element_of(array.get_type()), elements.memory_type(array.get_type())
    values = np.zeros(
        (len(rows), *array.shape[1:]), element.dtype if packing else cell(element.dtype.itemsize)
    )
    result = Rows(values)

    def attempt(place: int, count: int) -> None:
        pulse.beat()
        first = int(rows[place])
        try:
            box = (first, *[0] * (array.rank - 1)), (count, *array.shape[1:])
            array.read(*spaces(array, *box), values[place : place + count], type)
        except FAILURES as error:
            if getattr(error, "errno", None):
                raise storage_error(file, error) from error
            # Halve the run until it is one band, or one value that has a block of its own.
            unit = 1 if packing else band
            half = max((first + count // 2) // unit, first // unit + 1) * unit - first
            if half >= count:
                result.blame(damage(f"cannot be read: {reason(error)}"), slice(place, place + count))
            else:
                attempt(place, half)
                attempt(place + half, count - half)

    for place, count in zip(*map(np.ndarray.tolist, stretches(rows)), strict=True):
        attempt(place, count)
    if packing:
        result.column = elements.to_blobs(values, packing)
    return result
