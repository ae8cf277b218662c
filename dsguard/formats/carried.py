"""The fields of a conversion into a format that stores each record's values by name, and the way back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dsguard.errors import RefusedError
from dsguard.formats.base import Schema
from dsguard.model.columns import Array, Blobs, Column, Indices
from dsguard.model.records import Field, Role


@dataclass(frozen=True)
class Carried:
    name: str
    role: Role
    # None for anything but numbers.
    dtype: np.dtype[Any] | None = None
    # None where the column is Blobs. Numbers are then a flat run of any length.
    shape: tuple[int, ...] | None = None
    # The main image, or the main label if it is one whole number. Formats have names of their own for these.
    is_main: bool = False

    @property
    def is_class(self) -> bool:
        return self.is_main and self.role is Role.LABEL

    def column(self, values: Blobs) -> Column:
        """The column whose records have these bytes."""
        if self.shape is None:
            return values
        return np.ndarray((len(values), *self.shape), self.dtype, values.copy().buffer.data)

    def classes(self, column: Column) -> Indices:
        assert not isinstance(column, Blobs)
        if not _are_whole(column):
            raise RefusedError(
                f"{self.name} begins with class numbers but later holds other values, which would be lost; "
                "convert to hdf5 or npy"
            )
        return column.astype(np.int64).ravel()

    def class_column(self, classes: Indices) -> Column:
        """The inverse of `classes`."""
        return classes.astype(self.dtype).reshape(-1, *self.shape or ())


def carried(schema: Schema) -> list[Carried]:
    planned = {name: _plan(name, field) for name, field in schema.fields.items()}
    firsts = {field.role: name for name, field in reversed(schema.fields.items())}
    if image := firsts.get(Role.IMAGE):
        planned[image] = replace(planned[image], is_main=True)
    if (label := firsts.get(Role.LABEL)) and not isinstance(sample := schema.fields[label].column, Blobs):
        planned[label] = replace(planned[label], is_main=sample.size == len(sample) and _are_whole(sample))
    return list(planned.values())


def unique(name: str, taken: set[str]) -> str:
    """The name, with underscores in front until it is new. It is then taken."""
    while name in taken:
        name = f"_{name}"
    taken.add(name)
    return name


def _plan(name: str, field: Field) -> Carried:
    if not isinstance(field.column, Blobs):
        return Carried(name, field.role, field.column.dtype, field.column.shape[1:])
    return Carried(name, field.role, None if field.dtype is None else np.dtype(field.dtype))


def _are_whole(values: Array) -> bool:
    """Whether they come back from int64 bit for bit."""
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        return False
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole.astype(values.dtype).tobytes() == values.tobytes() and bool((whole == values).all())
