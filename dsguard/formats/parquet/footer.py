"""What a Parquet file's footer says about its row groups and columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyarrow import types

from dsguard.formats.parquet.nodes import Node
from dsguard.formats.sequential import corrupt
from dsguard.model.finding import Finding, unchecked
from dsguard.model.parts import ArrayInfo

# Runs of one value take almost no room, but no table is nothing else at this scale.
FREE_ROWS = 10_000_000
MAX_ROWS_PER_BYTE = 1000


@dataclass(frozen=True)
class Group:
    rows: int
    # Uncompressed, and as it lies in the file.
    nbytes: int
    stored_bytes: int
    # The uncompressed bytes of each leaf column.
    columns: tuple[int, ...]
    # The leaf columns whose statistics count any null.
    with_nulls: tuple[int, ...]


def groups_of(metadata: Any) -> list[Group]:
    return [_group(metadata.row_group(index)) for index in range(metadata.num_row_groups)]


def _group(group: Any) -> Group:
    chunks = [group.column(index) for index in range(group.num_columns)]
    columns = tuple(chunk.total_uncompressed_size for chunk in chunks)
    return Group(
        group.num_rows,
        sum(columns),
        sum(chunk.total_compressed_size for chunk in chunks),
        columns,
        tuple(
            index for index, chunk in enumerate(chunks) if chunk.is_stats_set and chunk.statistics.null_count
        ),
    )


def implausible(groups: Sequence[Group], rows: int, size: int) -> Finding | None:
    if any(min(group.rows, group.nbytes, group.stored_bytes) < 0 for group in groups):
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
    first = 0
    for node in nodes:
        stop = first + sum(1 for _ in node.paths())
        nbytes = sum(sum(group.columns[first:stop]) for group in groups)
        itemsize = node.width if node.kind == "fixed" else nbytes // max(rows, 1)
        yield ArrayInfo(
            node.name, (rows,), _type_name(node), itemsize, True, node.name == label, touched=touched
        )
        first = stop


def _type_name(node: Node) -> str:
    """Leaves out what writers differ in and readers do not mind: item names, offset widths, dictionaries."""
    if node.kind == "struct":
        return f"struct<{', '.join(f'{child.field.name}: {_type_name(child)}' for child in node.children)}>"
    if node.kind == "list":
        return f"list<{_type_name(node.children[0])}{'' if node.length is None else f', {node.length}'}>"
    if node.kind == "binary":
        return "string" if node.is_text else "binary"
    return f"float{node.type.bit_width}" if types.is_floating(node.type) else str(node.type)
