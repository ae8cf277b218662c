"""What a Parquet file's footer says about its row groups and columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyarrow import types

from dsguard.formats.parquet.nodes import Node
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.parts import ArrayInfo

# Runs of one value take almost no room, but no table is nothing else at this scale.
FREE_ROWS = 10_000_000
MAX_ROWS_PER_BYTE = 1000


@dataclass(frozen=True)
class Group:
    rows: int
    # Uncompressed.
    nbytes: int


def groups_of(metadata: Any) -> list[Group]:
    """Column chunks are left alone: pyarrow aborts the process when it is asked about a damaged one."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [Group(group.num_rows, group.total_byte_size) for group in groups]


def implausible(groups: Sequence[Group], rows: int, size: int) -> Finding | None:
    if any(min(group.rows, group.nbytes) < 0 for group in groups):
        return corrupt("has a damaged footer, which gives a negative size")
    if (total := sum(group.rows for group in groups)) != rows:
        return corrupt(
            f"has a damaged footer, which gives {rows:,} rows in all but {total:,} in its row groups"
        )
    if rows > max(FREE_ROWS, MAX_ROWS_PER_BYTE * size):
        return unchecked(
            f"claims {rows:,} rows in {size:,} bytes, over the limit of {MAX_ROWS_PER_BYTE:,} a byte"
        )
    return None


def arrays(nodes: Sequence[Node], groups: Sequence[Group], label: str | None) -> Iterator[ArrayInfo]:
    rows = sum(group.rows for group in groups)
    touched = max((group.nbytes for group in groups), default=0)
    for node in nodes:
        itemsize = node.width if node.kind == "fixed" else 0
        yield ArrayInfo(node.name, (rows,), _type_name(node), itemsize, True, node.name == label, (), touched)


def _type_name(node: Node) -> str:
    """Leaves out what writers differ in and readers do not mind: item names, offset widths, dictionaries."""
    if node.kind == "struct":
        return f"struct<{', '.join(f'{child.field.name}: {_type_name(child)}' for child in node.children)}>"
    if node.kind == "list":
        return f"list<{_type_name(node.children[0])}{'' if node.length is None else f', {node.length}'}>"
    if node.kind == "binary":
        return "string" if node.is_text else "binary"
    return f"float{node.type.bit_width}" if types.is_floating(node.type) else str(node.type)
