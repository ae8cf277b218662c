"""What the writers of HDF5 and NumPy shards decide alike."""

from collections.abc import Sequence
from math import prod

from dsguard import text
from dsguard.errors import RefusedError
from dsguard.formats.arrays import names
from dsguard.formats.arrays.model import Layout, Shape, StoredArray
from dsguard.formats.base import Schema
from dsguard.model.options import Hints
from dsguard.model.parts import Part
from dsguard.model.records import Role

APART = "shard them one by one"


def common_layout(parts: Sequence[Part]) -> Layout:
    """The first part's, once it is clear that the rows of all the others fit it."""
    first: Layout = parts[0].layout
    expected = {array.name: _form(array) for array in first.arrays}
    for part in parts[1:]:
        found = {array.name: _form(array) for array in part.layout.arrays}
        if found.keys() != expected.keys():
            raise RefusedError(
                f"{part.path} has rows of {text.some(list(found))}, but {parts[0].path} has rows of "
                f"{text.some(list(expected))}; {APART}, or name the arrays that both have with --arrays"
            )
        if name := next((name for name in expected if found[name] != expected[name]), None):
            raise RefusedError(
                f"{name} is {found[name]} in {part.path}, but {expected[name]} in {parts[0].path}; {APART}"
            )
    return first


def conflict(part: Part, first: Part, difference: str) -> RefusedError:
    """Shards mix the rows of all sources, and so can have only one version of everything else."""
    return RefusedError(
        f"{part.path}: {difference}, compared with {first.path}, and a shard keeps only one version; {APART}"
    )


def _form(array: StoredArray) -> str:
    kind = f"{array.kind} of {array.dtype}" if array.packing else str(array.dtype)
    return f"{kind} with rows of shape {array.shape[1:]}"


def widest_row(shapes: dict[str, Shape]) -> tuple[str, int]:
    return max(((name, prod(shape)) for name, shape in shapes.items()), key=lambda pair: pair[1])


def row_shapes(layout: Layout) -> dict[str, Shape]:
    return {array.name: array.shape[1:] for array in layout.arrays}


def hints_for(layout: Layout) -> Hints:
    return Hints(arrays=tuple(array.name for array in layout.arrays))


def converted_names(schema: Schema) -> dict[str, str]:
    """Each field's array: `data` and `label` for the main ones, as Caffe's examples have them."""
    main_input = next((name for name, field in schema.fields.items() if field.role is not Role.LABEL), None)
    main_label = next((name for name, field in schema.fields.items() if field.role is Role.LABEL), None)
    chosen = {
        name: array for name, array in ((main_input, "data"), (main_label, "label")) if name is not None
    }
    for name in schema.fields:
        if name not in chosen:
            # A split's name would set the array apart from the others.
            array = "_".join(names.words_of(name)) if names.split_of(name) else name.replace("/", "_")
            while array.strip(".") == "" or array in chosen.values():
                array += "_"
            chosen[name] = array
    return chosen
