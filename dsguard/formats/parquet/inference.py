"""What each column means, from the schema, Hugging Face's metadata and the first rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyarrow import types

from dsguard.formats import meanings
from dsguard.formats.carried import unique
from dsguard.formats.parquet import content, huggingface
from dsguard.formats.parquet.leaves import VALUES, Leaf, Level
from dsguard.formats.parquet.nodes import Node
from dsguard.model.columns import Blobs, Columns
from dsguard.model.options import Hints
from dsguard.model.records import Role


def leaves_of(
    nodes: Sequence[Node], features: dict[str, dict[str, Any]], head: Columns, hints: Hints
) -> list[Leaf]:
    declared = set(huggingface.named(features, "Image"))
    paths = (path for node in nodes for path in node.paths() if path[-1].kind != "null")
    taken: set[str] = set()
    leaves = [_leaf(path, declared, head) for path in paths]
    leaves = [replace(leaf, name=unique(leaf.name, taken)) for leaf in leaves]
    image_paths = {leaf.path for leaf in leaves}
    leaves = [leaf for leaf in leaves if leaf.key not in image_paths]
    numbers = {leaf.name: leaf for leaf in leaves if leaf.dtype}
    scalars = [
        name
        for name in huggingface.named(features, "ClassLabel")
        if name in numbers and not numbers[name].levels
    ]
    label = meanings.label_among(numbers, hints) or next(iter(scalars), None)
    image = next((leaf.name for leaf in leaves if leaf.role is Role.IMAGE and not leaf.levels), None)
    return [
        _with_duty(leaf, is_label=leaf.name == label, is_main_image=leaf.name == image) for leaf in leaves
    ]


def _with_duty(leaf: Leaf, *, is_label: bool, is_main_image: bool) -> Leaf:
    if is_label:
        return replace(leaf, role=Role.LABEL, is_regular=leaf.is_regular or not leaf.levels)
    return replace(leaf, is_regular=True) if is_main_image else leaf


def _leaf(path: tuple[Node, ...], declared: set[str], head: Columns) -> Leaf:
    node = path[-1]
    levels = tuple(Level(step.key, step.length) for step in path if step.kind == "list")
    leaf = Leaf(node.key, node.name, Role.BYTES, levels, _dtype(node), is_binary=node.kind == "binary")
    if leaf.dtype is not None:
        return replace(leaf, role=Role.ARRAY, is_regular=bool(levels) and _is_regular(leaf, head))
    if not leaf.is_binary or node.is_text:
        return replace(leaf, role=Role.TEXT) if node.is_text else leaf
    siblings = {child.field.name: child for child in path[-2].children} if len(path) > 1 else {}
    is_wrapped = siblings.keys() == {"bytes", "path"} and siblings["path"].is_text
    name = path[-2].name if is_wrapped else node.name
    if name not in declared and not (head and meanings.are_images(content.items(leaf, head)[0])):
        return leaf
    return replace(leaf, name=name, role=Role.IMAGE, path=siblings["path"].key if is_wrapped else None)


def _dtype(node: Node) -> str | None:
    if types.is_boolean(node.type):
        return "bool"
    if types.is_floating(node.type):
        return f"float{node.type.bit_width}"
    if types.is_integer(node.type):
        return str(node.type)
    return f"int{node.type.bit_width}" if types.is_temporal(node.type) and node.width <= 8 else None


def _is_regular(leaf: Leaf, head: Columns) -> bool:
    if all(level.length is not None for level in leaf.levels):
        return True
    if not head or not isinstance(head[leaf.key + VALUES], Blobs):
        return False
    shapes = content.shapes_of(leaf, head)[0][content.present(leaf, head)]
    is_filled = 2 * int(shapes.all(axis=1).sum()) > len(shapes)
    return is_filled and meanings.has_usual_shape(leaf.name, list(map(tuple, shapes.tolist())))
