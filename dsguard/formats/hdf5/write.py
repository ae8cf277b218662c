"""The Writer of HDF5 shards."""

from collections.abc import Iterator, Sequence

import numpy as np

from dsguard import text
from dsguard.errors import RefusedError
from dsguard.formats.arrays import shards
from dsguard.formats.arrays.model import Layout
from dsguard.formats.base import Schema, Target
from dsguard.formats.hdf5.outline import Outline, differences, outline_of
from dsguard.formats.hdf5.targets import Conversion, Converted, Copy
from dsguard.model.columns import Blobs
from dsguard.model.options import Hints
from dsguard.model.parts import Part
from dsguard.model.records import Field, Role


def copier(parts: Sequence[Part]) -> Target:
    layout, model = shards.common_layout(parts), parts[0]
    records = frozenset(array.name for array in layout.arrays)
    outline = _outline(model, records)
    sparse = frozenset(a.name for part in parts for a in part.layout.arrays if a.has_unwritten_rows)
    target = Copy(model.path, records, sparse, outline.left_out, outline.entries, outline.has_large_attribute)
    target.hints, target.widest_row = shards.hints_for(layout), shards.widest_row(shards.row_shapes(layout))
    target.notes = (*layout.notes, *outline.notes, *_compared(outline, parts, records))
    return target


def _outline(part: Part, records: frozenset[str]) -> Outline:
    layout: Layout = part.layout
    outline = outline_of(part.path, records, layout.left_out, known_rows=part.records)
    for name, why in outline.unreadable.items():
        raise RefusedError(f"{part.path}: /{name} cannot be copied: {why}")
    if outline.regions and not layout.chosen:
        raise RefusedError(
            f"{part.path}: {text.some(outline.regions)} points at rows by their numbers, which moving them "
            "would break; name the arrays that move together with --arrays to go ahead"
        )
    return outline


def _compared(first: Outline, parts: Sequence[Part], records: frozenset[str]) -> Iterator[str]:
    differing: dict[str, str] = {}
    for part in parts[1:]:
        for difference in differences(first.entries, _outline(part, records).entries):
            if not difference.in_attributes:
                raise shards.conflict(part, parts[0], f"/{difference.name} {difference.how}")
            differing.setdefault(difference.name, f"/{difference.name} {difference.how}")
    if differing:
        listed = text.some(list(differing.values()))
        yield f"Among the sources, {listed}. The shards have the attributes of {parts[0].path}."


def converter(schema: Schema) -> Target:
    names = shards.converted_names(schema)
    target = Conversion({name: _converted(array, schema.fields[name]) for name, array in names.items()})
    target.hints = Hints(arrays=tuple(names.values()))
    target.widest_row = shards.widest_row({a.name: a.row_shape or () for a in target.arrays.values()})
    if any(field.role is Role.IMAGE for field in schema.fields.values()):
        target.notes = (
            "The images stay encoded. Caffe's HDF5Data layer needs pixels, which --resize gives.",
        )
    return target


def _converted(name: str, field: Field) -> Converted:
    if not isinstance(field.column, Blobs):
        return Converted(name, field.column.dtype, field.column.shape[1:])
    return Converted(name, None if field.role is Role.TEXT else np.dtype(field.dtype or np.uint8), None)
