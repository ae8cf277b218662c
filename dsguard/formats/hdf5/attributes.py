"""Read and write attributes, and any values that refer to other objects."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5, h5a, h5o, h5r, h5s

from dsguard.formats.arrays.model import Packing, cell
from dsguard.formats.hdf5 import elements
from dsguard.formats.hdf5.opening import FAILURES, decoded, encoded, reason
from dsguard.formats.hdf5.tree import Member
from dsguard.model.columns import Array


@dataclass(frozen=True)
class Attribute:
    name: bytes
    type: Any
    # None for HDF5's null dataspace.
    values: Array | None
    shape: tuple[int, ...] | None


def tracks_order(id: Any) -> bool:
    return not isinstance(id, h5py.h5t.TypeID) and bool(id.get_create_plist().get_attr_creation_order())


def blank(type: Any, shape: tuple[int, ...]) -> Array:
    dtype = elements.element_of(type).dtype
    return np.zeros(shape, dtype if dtype.hasobject else cell(dtype.itemsize))


def damage_in_attributes(id: Any) -> list[str]:
    faults: list[str] = []
    deque(_undamaged(id, faults), maxlen=0)
    return faults


def _undamaged(id: Any, faults: list[str]) -> Iterator[tuple[bytes, Any]]:
    """Opening an attribute decodes all of it, except for values that lie in the heap."""
    names: list[bytes] = []
    try:
        if h5a.get_num_attrs(id):
            h5a.iterate(
                id, names.append, index_type=h5.INDEX_CRT_ORDER if tracks_order(id) else h5.INDEX_NAME
            )
    except FAILURES as error:
        faults.append(f"has damaged attributes: {reason(error)}")
    for name in names:
        try:
            attribute = h5a.open(id, name)
            type = attribute.get_type()
            # h5py fails on some nested types although they are sound.
            is_flat = elements.element_of(type).packing(()) in (Packing.TEXT, Packing.NUMBERS)
            if is_flat and attribute.shape is not None:
                attribute.read(blank(type, attribute.shape), elements.memory_type(type))
        except FAILURES as error:
            faults.append(f"has a damaged attribute {decoded(name)}: {reason(error)}")
        else:
            yield name, attribute


def attributes_of(id: Any) -> Iterator[Attribute]:
    """Without the damaged ones, which the survey has reported."""
    for name, attribute in _undamaged(id, []):
        type, values = attribute.get_type(), None
        if attribute.shape is not None:
            values = blank(type, attribute.shape)
            attribute.read(values, elements.memory_type(type))
            elements.restore_byte_order(values)
        yield Attribute(name, elements.portable_type(type), values, attribute.shape)


def write_attribute(id: Any, attribute: Attribute) -> None:
    space = h5s.create(h5s.NULL) if attribute.shape is None else h5s.create_simple(attribute.shape)
    created = h5a.create(id, attribute.name, attribute.type, space)
    if attribute.values is not None:
        created.write(attribute.values, elements.memory_type(attribute.type))


def read_whole(array: Any) -> Array:
    values = blank(array.get_type(), array.shape)
    array.read(h5s.ALL, h5s.ALL, values, elements.memory_type(array.get_type()))
    elements.restore_byte_order(values)
    return values


def replace_references(values: Array, replacement: Callable[[Any], Any]) -> None:
    """In place, at any depth."""
    if values.dtype.names:
        for name in values.dtype.names:
            replace_references(values[name], replacement)
    elif values.dtype.hasobject:
        for place, item in np.ndenumerate(values):
            if isinstance(item, np.ndarray):
                replace_references(item, replacement)
            elif isinstance(item, h5r.Reference):
                values[place] = replacement(item)


@dataclass(frozen=True)
class Referents:
    """What references point at, by name, since addresses differ from file to file."""

    # As Walk.names, of the objects that a copy has.
    names: dict[tuple[str, int], str]
    # Arrays whose rows move, so that a region of one means nothing in a copy.
    moved: frozenset[str]

    def name(self, member: Member, reference: Any) -> str | None:
        try:
            target = h5r.dereference(reference, member.id) if reference else None
        except FAILURES:
            return None
        name = self.names.get((member.home.file.path, h5o.get_info(target).addr)) if target else None
        return None if isinstance(reference, h5r.RegionReference) and name in self.moved else name

    def spelled(self, member: Member, reference: Any) -> bytes:
        name = self.name(member, reference)
        if name is None or not isinstance(reference, h5r.RegionReference):
            return b"" if name is None else encoded("/" + name)
        region = h5r.get_region(reference, member.id)
        return encoded(f"/{name} {region.get_select_npoints()} {region.get_select_bounds()}")

    def carried(self, member: Member, reference: Any, root: Any) -> Any:
        """The reference that points at the same thing in a copy, or a null one."""
        name = self.name(member, reference)
        if name is None:
            return type(reference)()
        if isinstance(reference, h5r.RegionReference):
            region = h5r.get_region(reference, member.id)
            return h5r.create(root.id, encoded("/" + name), h5r.DATASET_REGION, region)
        return h5r.create(root.id, encoded("/" + name), h5r.OBJECT)
