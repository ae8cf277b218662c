"""A schema as a tree of five kinds of node, to which every Arrow type comes down."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
from pyarrow import types

type Kind = Literal["fixed", "binary", "list", "struct", "null"]


@dataclass(frozen=True)
class Node:
    # Its place in the tree, which names its columns in `stored`. Names may repeat.
    key: str
    # With the names of the structs above it, but not of the lists' items.
    name: str
    field: Any
    # Its type without a dictionary or extension around it.
    type: Any
    kind: Kind
    children: tuple[Node, ...] = ()

    @property
    def width(self) -> int:
        """Of a fixed value, in bytes. A boolean takes one."""
        return int(max(self.type.bit_width // 8, 1))

    @property
    def length(self) -> int | None:
        """Of a list, if the type fixes it."""
        return self.type.list_size if types.is_fixed_size_list(self.type) else None

    @property
    def is_text(self) -> bool:
        return self.type in (pa.string(), pa.large_string(), pa.string_view())

    def paths(self) -> Iterator[tuple[Node, ...]]:
        """The way down to each leaf."""
        if not self.children:
            yield (self,)
        yield from ((self, *path) for child in self.children for path in child.paths())


def nodes_of(schema: Any) -> list[Node]:
    return [_node(str(index), field.name, field) for index, field in enumerate(schema)]


def _node(key: str, name: str, field: Any) -> Node:
    plain = field.type
    while isinstance(plain, pa.BaseExtensionType) or types.is_dictionary(plain):
        plain = plain.value_type if types.is_dictionary(plain) else plain.storage_type
    if types.is_struct(plain):
        children = (_node(f"{key}.{i}", f"{name}.{child.name}", child) for i, child in enumerate(plain))
        return Node(key, name, field, plain, "struct", tuple(children))
    if types.is_nested(plain):
        return Node(key, name, field, plain, "list", (_node(f"{key}.0", name, plain.field(0)),))
    if types.is_null(plain):
        return Node(key, name, field, plain, "null")
    is_fixed = types.is_primitive(plain) or types.is_decimal(plain) or types.is_fixed_size_binary(plain)
    return Node(key, name, field, plain, "fixed" if is_fixed else "binary")
