"""What the rows of an array mean to a loader."""

from math import prod

import numpy as np

from dsguard import sniff
from dsguard.formats.arrays import names
from dsguard.formats.arrays.batches import ORDINARY, VALUES
from dsguard.formats.arrays.model import Packing, RecordRows, Shape, SideRows, StoredArray
from dsguard.model.columns import Array, Blobs, Column, as_blobs
from dsguard.model.parts import Span
from dsguard.model.records import Batch, Content, Field, PixelOrder, Role

# A label with more values than this is a mask or a picture, and is checked as an array.
MAX_LABEL_ELEMENTS = 1 << 15
MIN_SIDE = 16
MIN_IMAGE_BYTES = 24
NUMBERS = "biufc"


def interpret(span: Span, batch: Batch) -> Content:
    where: RecordRows | SideRows = span.where
    if isinstance(where, SideRows):
        return Content(_side_fields(where, batch))
    fields: dict[str, Field] = {}
    for array in where.arrays:
        if array.name in batch.stored:
            fields |= _fields(array, batch.stored[array.name])
    return Content(fields)


def may_hold_images(array: StoredArray) -> bool:
    """Whether each row is a string of bytes."""
    if array.packing:
        return array.packing is not Packing.NESTED and array.dtype.itemsize == 1
    if array.dtype.kind in "iu":
        return array.dtype.itemsize == 1 and len(array.shape) == 2 and array.row_bytes >= MIN_IMAGE_BYTES
    is_bytes = array.dtype.kind == "S" or array.kind == "opaque"
    return is_bytes and prod(array.shape[1:]) == 1 and array.row_bytes >= MIN_IMAGE_BYTES


def are_images(column: Column) -> bool:
    """Whether enough values are image files that the others should be too."""
    blobs = as_blobs(column)
    images = np.count_nonzero(sniff.encodings_of(blobs))
    return bool(images and 4 * images >= np.count_nonzero(blobs.sizes > 0))


def is_label_shape(shape: Shape) -> bool:
    return sum(side > 1 for side in shape[1:]) <= 1 and prod(shape[1:]) <= MAX_LABEL_ELEMENTS


def _side_fields(where: SideRows, batch: Batch) -> dict[str, Field]:
    """Only images and floats can be wrong in a way that reading them has not shown."""
    ((name, column),) = batch.stored.items()
    if batch.keys is not None:
        assert isinstance(column, Blobs)
        return {VALUES: Field(Role.IMAGE, _loose_images(column))}
    array = where.by_name[name]
    if may_hold_images(array) and are_images(column):
        return {name: Field(Role.IMAGE, _images(column))}
    return {
        name: Field(Role.ARRAY, f.column, f.dtype)
        for name, f in _fields(array, column).items()
        if _is_suspect(f)
    }


def _is_suspect(field: Field) -> bool:
    """Sparing the engine the plainly sound arrays keeps a file with very many of them quick."""
    if isinstance(field.column, Blobs):
        return np.dtype(field.dtype or "V").kind == "f"
    if field.column.dtype.kind != "f" or not field.column.size:
        return field.column.dtype.kind == "c"
    return not -ORDINARY < float(field.column.min()) <= float(field.column.max()) < ORDINARY


def _loose_images(values: Blobs) -> Blobs:
    """Where most values of a group are images, all should be. Otherwise each speaks for itself."""
    known = sniff.encodings_of(values) > 0
    if 2 * np.count_nonzero(known) > len(values):
        return values
    return Blobs(values.buffer, values.starts, np.where(known, values.sizes, -1))


def _fields(array: StoredArray, column: Column) -> dict[str, Field]:
    if array.role is Role.IMAGE:
        return {array.name: Field(Role.IMAGE, _images(column))}
    if not isinstance(column, Blobs):
        typed = column if array.dtype.kind != "V" else np.ascontiguousarray(column).view(array.dtype)
        return _fixed_fields(array.name, typed, array.role)
    if array.packing is Packing.NUMBERS and array.dtype.kind in NUMBERS:
        return {array.name: Field(array.role, column, array.dtype.str)}
    return {array.name: Field(Role.TEXT if array.packing is Packing.TEXT else Role.BYTES, column)}


def _fixed_fields(name: str, column: Array, role: Role) -> dict[str, Field]:
    if column.dtype.names:
        fields: dict[str, Field] = {}
        for member in column.dtype.names:
            values = column[member]
            is_label = names.meaning_of(member) is names.Meaning.LABEL and is_label_shape(values.shape)
            is_label &= member not in ("y", "Y") or len(column.dtype.names) == 2
            fields |= _fixed_fields(f"{name}.{member}", values, Role.LABEL if is_label else role)
        return fields
    if column.dtype.kind in NUMBERS:
        return {name: Field(role, column, pixels=_pixel_order(column) if role is Role.ARRAY else None)}
    if column.dtype.kind in "SU" and prod(column.shape[1:]) == 1:
        return {name: Field(Role.TEXT, texts(column.reshape(-1)))}
    return {name: Field(Role.BYTES, as_blobs(column))}


def _pixel_order(column: Array) -> PixelOrder | None:
    if column.ndim != 4 or column.dtype.kind not in "uf":
        return None
    first, middle, last = column.shape[1:]
    if first in (1, 3, 4) and min(middle, last) >= MIN_SIDE:
        return PixelOrder(channels_first=True)
    return PixelOrder(channels_first=False) if last in (1, 3, 4) and min(first, middle) >= MIN_SIDE else None


def texts(column: Array) -> Blobs:
    if column.dtype.kind == "U":
        # Not through str, which would fail on damaged characters.
        points = column.astype(column.dtype.newbyteorder("<")).view(f"S{column.itemsize}")
        padded = (value + bytes(-len(value) % 4) for value in points.tolist())
        return Blobs.of(value.decode("utf-32-le", "replace").encode() for value in padded)
    blobs = as_blobs(column)
    return Blobs(blobs.buffer, blobs.starts, np.strings.str_len(column).astype(np.int64))


def _images(column: Column) -> Blobs:
    """Rows of one size are padded with zeros, which only some encodings cannot end in."""
    blobs = as_blobs(column)
    if isinstance(column, Blobs):
        return blobs
    used = np.strings.str_len(blobs.buffer.view(f"S{blobs.sizes[0]}"))
    padded = np.isin(sniff.encodings_of(blobs), (0, sniff.JPEG, sniff.PNG))
    return Blobs(blobs.buffer, blobs.starts, np.where(padded, used, blobs.sizes))
