"""A column as the cells of a list and back, byte for byte."""

import csv

import numpy as np

from dsguard.errors import RefusedError
from dsguard.formats.carried import Carried
from dsguard.model.columns import Blobs, Column, as_blobs
from dsguard.model.records import Role


def cells_of(field: Carried, column: Column) -> list[str]:
    values = as_blobs(column)
    if field.dtype is None:
        cells = values.texts()
        fits = values.present.all() and (field.role is Role.TEXT or all(map(_is_text, cells)))
    else:
        fits = field.dtype.kind in "biuf" and values.sizes.all()
        rows = (np.frombuffer(value, _printed(field)) for value in values)
        cells = [" ".join(map(str, row)) for row in rows] if fits else []
    if not fits or max(map(len, cells), default=0) > csv.field_size_limit():
        raise RefusedError(
            f"{field.name} is binary, very long or missing from some records, so a list's cells cannot "
            "hold it; convert to webdataset or parquet"
        )
    return cells


def column_of(field: Carried, cells: Blobs) -> Column:
    if field.dtype is None:
        return cells
    rows = (np.array(cell.split()).astype(_printed(field)).tobytes() or None for cell in cells.texts())
    return field.column(Blobs.of(rows))


def _printed(field: Carried) -> np.dtype[np.generic]:
    return np.dtype(np.uint8 if field.dtype == np.bool_ else field.dtype)


def _is_text(cell: str) -> bool:
    return "".join(cell.split()).isprintable()
