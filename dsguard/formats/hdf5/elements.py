"""HDF5's element types: what NumPy calls them, and how values with parts of varying length become bytes."""

from dataclasses import dataclass
from math import prod
from typing import Any

import h5py
import msgpack
import numpy as np
from h5py import h5t

from dsguard.formats.arrays.model import DType, Packing, Shape
from dsguard.model.columns import Array, Blobs

# The newest version of a type's description that HDF5 1.10 reads.
PORTABLE_VERSION = 3

_KINDS = {
    h5t.STRING: "string",
    h5t.ENUM: "enum",
    h5t.COMPOUND: "compound",
    h5t.VLEN: "vlen",
    h5t.OPAQUE: "opaque",
    h5t.ARRAY: "array",
    h5t.BITFIELD: "bitfield",
}


@dataclass(frozen=True)
class Element:
    # h5py's, with its notes on enums and strings.
    dtype: DType
    kind: str
    # Whether the bytes in the file are those of the dtype, unlike a 12-bit integer's or a pointer's.
    is_plain: bool
    is_portable: bool

    def packing(self, shape: Shape) -> Packing | None:
        if not self.dtype.hasobject:
            return None
        base = h5py.check_vlen_dtype(self.dtype)
        if base is None or prod(shape[1:]) != 1:
            return Packing.NESTED
        if base in (str, bytes):
            return Packing.TEXT
        return Packing.NUMBERS if base.kind in "iuf" else Packing.NESTED

    def numbers(self, packing: Packing | None) -> DType:
        """The type of StoredArray.dtype."""
        if packing is None:
            return np.lib.format.drop_metadata(self.dtype)
        return np.dtype(h5py.check_vlen_dtype(self.dtype).str if packing is Packing.NUMBERS else np.uint8)


# A file may have a hundred thousand arrays, but has few types.
_known: dict[bytes, Element] = {}


def element_of(type: Any) -> Element:
    """Raises ValueError if the type is damaged."""
    description = type.copy().encode()
    if description not in _known:
        _known[description] = _element(type, description)
    return _known[description]


def _element(type: Any, description: bytes) -> Element:
    _require_sound_text(type)
    try:
        dtype, family = type.dtype, type.get_class()
    except TypeError, ValueError:
        # Its bytes can still be copied, unless they are pointers.
        is_plain = not type.detect_class(h5t.VLEN) and not type.detect_class(h5t.REFERENCE)
        return Element(np.dtype(f"V{type.get_size()}"), "unsupported", is_plain, is_portable=True)
    if _holds_references(dtype):
        kind = "reference"
    else:
        kind = dtype.name if dtype.kind in "bc" or family not in _KINDS else _KINDS[family]
    is_plain = not dtype.hasobject and dtype.itemsize == type.get_size()
    if family in (h5t.INTEGER, h5t.FLOAT) and dtype.itemsize > 1:
        is_plain &= type.equal(h5t.py_create(dtype))
    return Element(dtype, kind, is_plain, is_portable=description[2] >> 4 <= PORTABLE_VERSION)


def _require_sound_text(type: Any) -> None:
    """HDF5 opens a string type with reserved values in it, and fails only when it converts one."""
    family = type.get_class()
    if family == h5t.COMPOUND:
        for index in range(type.get_nmembers()):
            _require_sound_text(type.get_member_type(index))
    elif family == h5t.STRING and (
        type.get_cset() > h5t.CSET_UTF8
        or (type.get_strpad() > h5t.STR_SPACEPAD and not type.is_variable_str())
    ):
        raise ValueError("its text has no known encoding or padding")


def _holds_references(dtype: DType) -> bool:
    if dtype.names:
        return any(_holds_references(dtype[name]) for name in dtype.names)
    base = h5py.check_vlen_dtype(dtype.base)
    if dtype.base.names or isinstance(base, np.dtype):
        return _holds_references(dtype.base if base is None else base)
    return h5py.check_ref_dtype(dtype.base) is not None


def memory_type(type: Any) -> Any:
    """The type in which elements are read and written: the file's own wherever that keeps every bit."""
    element = element_of(type)
    return type if element.is_plain else h5t.py_create(element.dtype)


def portable_type(type: Any) -> Any:
    element = element_of(type)
    # h5py would drop the last letter of a full, zero-terminated string inside a value that it converts.
    is_converted = element.dtype.hasobject and element.kind in ("compound", "vlen", "array")
    return (
        type.copy()
        if element.is_portable and not is_converted
        else h5t.py_create(element.dtype, logical=True)
    )


def spelled(type: Any) -> str:
    """In words that are equal for a type and for its portable form."""
    return _spelled(element_of(type).dtype)


def _spelled(dtype: DType) -> str:
    if (string := h5py.check_string_dtype(dtype)) is not None:
        return f"{string.encoding} strings" + (f" of {string.length} bytes" if string.length else "")
    if (base := h5py.check_vlen_dtype(dtype)) is not None:
        return f"lists of {_spelled(base)}"
    choices = h5py.check_enum_dtype(dtype)
    return f"{dtype} {dict(sorted(choices.items()))}" if choices else str(dtype)


def restore_byte_order(values: Array) -> None:
    """In place. h5py reads a big-endian list as it is stored, but calls it native, so a copy is swapped."""
    for name in values.dtype.names or ():
        restore_byte_order(values[name])
    base = h5py.check_vlen_dtype(values.dtype)
    if isinstance(base, np.dtype) and base.byteorder == ">":
        for place, item in np.ndenumerate(values):
            values[place] = item.view(base)


def to_blobs(rows: Array, packing: Packing) -> Blobs:
    if packing is Packing.NESTED:
        return Blobs.of(packed(rows[row : row + 1]) for row in range(len(rows)))
    # A failed read leaves a zero in place of a value.
    return Blobs.of(value.tobytes() if isinstance(value, np.ndarray) else value or b"" for value in rows.flat)


def from_blobs(blobs: Blobs, dtype: DType, row_shape: Shape, packing: Packing) -> Array:
    rows = np.zeros((len(blobs), *row_shape), dtype)
    base, line = h5py.check_vlen_dtype(dtype), rows.reshape(-1)
    for row, value in enumerate(blobs):
        if packing is Packing.NESTED:
            _restore(msgpack.unpackb(value), rows[row : row + 1])
        else:
            line[row] = bytes(value) if packing is Packing.TEXT else np.frombuffer(value, base)
    return rows


def packed(values: Array) -> bytes:
    data: bytes = msgpack.packb(_plain(values))
    return data


def _plain(values: Array) -> Any:
    if values.dtype.names:
        return [_plain(values[name]) for name in values.dtype.names]
    if not values.dtype.hasobject:
        return values.tobytes()
    return [
        [len(item), _plain(item)]
        if isinstance(item, np.ndarray)
        else item
        if isinstance(item, bytes)
        else None
        for item in values.flat
    ]


def _restore(plain: Any, target: Array) -> None:
    if target.dtype.names:
        for name, member in zip(target.dtype.names, plain, strict=True):
            _restore(member, target[name])
    elif not target.dtype.hasobject:
        target[...] = np.frombuffer(plain, target.dtype).reshape(target.shape)
    else:
        for place, item in zip(np.ndindex(target.shape), plain, strict=True):
            if isinstance(item, list):
                target[place] = np.zeros(item[0], h5py.check_vlen_dtype(target.dtype))
                _restore(item[1], target[place])
            else:
                target[place] = item
