"""A conversion into a format whose records hold one input and one label, and the way back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dsguard import text
from dsguard.errors import RefusedError
from dsguard.formats.base import Block, Schema
from dsguard.formats.carried import Carried, carried
from dsguard.model.columns import Array, Blobs, Columns, Indices, Mask, as_blobs
from dsguard.model.records import PixelOrder, Role

ELSEWHERE = "convert to hdf5, webdataset or parquet instead"
_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True)
class _Keyed(Blobs):
    """Values with their records' keys, so that a refusal can name one."""

    keys: Blobs | None = None

    def __getitem__(self, rows: slice | Indices | Mask) -> _Keyed:
        return _Keyed(self.buffer, self.starts[rows], self.sizes[rows], self.keys and self.keys[rows])


@dataclass(frozen=True)
class Labelled:
    # What the format calls a record: "a Caffe Datum".
    holder: str
    main: Carried
    # A LABEL or a TEXT.
    label: Carried | None
    # Fields that the first records go without, and that all the others must then go without.
    unused: tuple[str, ...]
    pixels: PixelOrder | None

    def inputs(self, block: Block) -> Blobs:
        for name in self.unused:
            column = block.columns[name]
            if not isinstance(column, Blobs) or column.present.any():
                raise _no_room(self.holder, [name])
        return self.values(self.main, block)

    def values(self, field: Carried, block: Block) -> Blobs:
        values = as_blobs(block.columns[field.name])
        if not values.present.all():
            record = _named(block.keys, int(values.present.argmin()))
            raise RefusedError(f"{record} has no {field.name}, and {self.holder} needs one; {ELSEWHERE}")
        return _Keyed(values.buffer, values.starts, values.sizes, block.keys)

    def cast(self, field: Carried, values: Blobs, dtype: str) -> Blobs:
        """The numbers in another type, if they come back from it bit for bit."""
        assert field.dtype is not None
        if field.dtype == dtype:
            return values
        given = np.frombuffer(values.copy().buffer, field.dtype)
        with np.errstate(all="ignore"):
            held = given.astype(dtype)
            changed = held.astype(field.dtype).view(f"V{given.itemsize}") != given.view(f"V{given.itemsize}")
        if (changed := changed | (held != given) & ~np.isnan(held)).any():
            first = int(changed.argmax())
            row = int(np.searchsorted(np.cumsum(values.sizes), first * given.itemsize, side="right"))
            record = _named(values.keys if isinstance(values, _Keyed) else None, row)
            way_out = "pass --drop non-finite, or " if np.isnan(given[first]) else ""
            raise RefusedError(
                f"in {record}, {field.name} has the value {given[first]}, which {self.holder} "
                f"cannot hold exactly as {dtype}; {way_out}{ELSEWHERE}"
            )
        return _retyped(held, values, given.itemsize)

    def columns(self, inputs: Blobs, labels: Blobs | None) -> Columns:
        """The inverse of `inputs` and `values`."""
        columns: Columns = {name: Blobs.absent(len(inputs)) for name in self.unused}
        columns[self.main.name] = self.main.column(inputs)
        if self.label and labels is not None:
            columns[self.label.name] = self.label.column(labels)
        return columns

    @property
    def image_order(self) -> PixelOrder | None:
        """How the main field's numbers are an image, if they are one or have the shape of one."""
        shape = self.main.shape or ()
        if len(shape) == 2:
            return PixelOrder(channels_first=False)
        if len(shape) != 3 or self.pixels:
            return self.pixels if len(shape) == 3 else None
        first = shape[0] in _CHANNEL_COUNTS
        return PixelOrder(channels_first=first) if first or shape[2] in _CHANNEL_COUNTS else None


def _named(keys: Blobs | None, row: int) -> str:
    return f"the record {key}" if keys and (key := keys.text(row)) else "a record"


def uncast(field: Carried, values: Blobs, dtype: str) -> Blobs:
    """The inverse of `Labelled.cast`."""
    if field.dtype == dtype:
        return values
    held = np.frombuffer(values.copy().buffer, dtype)
    return _retyped(held.astype(field.dtype), values, held.itemsize)


def _retyped(numbers: Array, values: Blobs, itemsize: int) -> Blobs:
    return Blobs.end_to_end(numbers.view(np.uint8), values.sizes // itemsize * numbers.itemsize)


def reordered(images: Array, given: PixelOrder, wanted: PixelOrder) -> Array:
    """Images of three dimensions each, with their channels placed and ordered as wanted."""
    pixels = np.moveaxis(images, 1, 3) if given.channels_first else images
    if given.bgr != wanted.bgr and pixels.shape[3] in (3, 4):
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[3]]]
    return np.moveaxis(pixels, 3, 1) if wanted.channels_first else pixels


def labelled(schema: Schema, holder: str, *, texts: bool) -> Labelled:
    """`texts` says whether a text may take the label's place."""
    unused = tuple(
        name
        for name, field in schema.fields.items()
        if isinstance(field.column, Blobs) and field.optional and not field.column.present.any()
    )
    fields = [field for field in carried(schema) if field.name not in unused]
    main = next((field for field in fields if field.role is not Role.LABEL), fields[0])
    roles = (Role.LABEL, Role.TEXT) if texts and main.role is Role.IMAGE else (Role.LABEL,)
    label = next((f for role in roles for f in fields if f is not main and f.role is role), None)
    if others := [field.name for field in fields if field not in (main, label)]:
        raise _no_room(holder, others)
    for field in (main, label):
        if field and field.role in (Role.ARRAY, Role.LABEL) and not _is_real(field.dtype):
            raise RefusedError(f"{field.name} is no array of real numbers, as {holder} needs; {ELSEWHERE}")
    return Labelled(holder, main, label, unused, schema.fields[main.name].pixels)


def _is_real(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind in "biuf"


def _no_room(holder: str, names: list[str]) -> RefusedError:
    return RefusedError(
        f"{holder} holds one input and its label, so {text.some(names)} would be lost; {ELSEWHERE}"
    )
