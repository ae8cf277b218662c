"""Survey and read Parquet files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dsguard import pulse, storage, text
from dsguard.formats import meanings
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.parquet import FORMAT, content, footer, huggingface, inference
from dsguard.formats.parquet.leaves import VALUES, Leaf, Where
from dsguard.formats.parquet.nodes import Node, nodes_of
from dsguard.formats.parquet.shredding import shred
from dsguard.formats.sequential import BATCH_BYTES, DATA_READ
from dsguard.model.columns import Blobs, Bytes, Columns, Indices, row_sizes
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Part, Span
from dsguard.model.records import Batch, Content, Role
from dsguard.storage import File

MAGIC = b"PAR1"
HEAD_ROWS = 64
# What pyarrow raises for damage. A failed read is none of these.
DAMAGE = (OSError, pa.ArrowException, UnicodeDecodeError)
_NO_VERDICT = (MemoryError, pa.ArrowNotImplementedError, pa.ArrowCapacityError)


def opened(file: File, *, whole_chunks: bool = False) -> Any:
    """Pages are read as they are needed, so a huge row group costs no more memory than its largest page.

    Reading whole column chunks instead saves a copy.
    """
    ahead = BATCH_BYTES if storage.is_url(file.path) else DATA_READ >> 4
    stream: Any = file.stream(1 << 12)

    def read_buffer(size: int) -> Bytes:
        data = file.array(stream.tell(), size)
        stream.seek(len(data), os.SEEK_CUR)
        return data

    # pyarrow prefers this method, through which it gets a large range mapped.
    stream.read_buffer = read_buffer
    return pq.ParquetFile(
        stream,
        buffer_size=0 if whole_chunks else ahead,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def survey(file: str, hints: Hints) -> list[Part]:
    with storage.open_file(file) as handle:
        if fault := _unopenable(handle):
            return [_unread(file, fault)]
        try:
            table = opened(handle)
            schema, groups = table.schema_arrow, footer.groups_of(table.metadata)
        except (*DAMAGE, MemoryError) as error:
            return [_unread(file, _failure("has a damaged footer", error))]
        if not schema:
            return [_unread(file, unchecked("has no columns"))]
        if fault := footer.implausible(groups, table.metadata.num_rows, handle.size):
            return [_unread(file, fault)]
        return [_part(handle, table, schema, groups, hints)]


def _unopenable(file: File) -> Finding | None:
    first, last = file.read(0, 4), file.read(max(file.size - 4, 0), 4)
    if last == b"PARE":
        return unchecked("has an encrypted footer")
    if last != MAGIC and first != MAGIC:
        raise NotThisFormatError
    if last != MAGIC or file.size < 12:
        return corrupt("is cut off: it lacks its footer, without which no row can be read; fetch it again")
    return None


def _unread(file: str, why: Finding) -> Part:
    return Part(FORMAT.name, file, records=0, findings=(why,))


def _failure(what: str, error: Exception) -> Finding:
    reason = " ".join(str(error).split())[:200] or type(error).__name__
    if isinstance(error, _NO_VERDICT):
        return unchecked(f"pyarrow could not read it: {reason}")
    return corrupt(f"{what}: {reason}")


def _part(file: File, table: Any, schema: Any, groups: list[footer.Group], hints: Hints) -> Part:
    nodes, features = nodes_of(schema), huggingface.features(schema.metadata)
    head = _head(table, nodes, groups)
    leaves = inference.leaves_of(nodes, features, head, hints)
    meanings.check_hints(file.path, {leaf.name for leaf in leaves}, hints)
    label = next((leaf.name for leaf in leaves if leaf.role is Role.LABEL), None)
    names = next((leaf.path for leaf in leaves if leaf.role is Role.IMAGE and not leaf.levels), None)
    chosen = tuple(leaf for leaf in leaves if not hints.arrays or leaf.name in (*hints.arrays, label))
    row_bytes = int(_sizes(head).mean()) if head else 0
    return Part(
        FORMAT.name,
        file.path,
        tuple(_spans(file, groups, Where(range(0), 0, chosen, row_bytes, names))),
        records=sum(group.rows for group in groups),
        signature="rows",
        inferred=_inferred(leaves),
        arrays=tuple(footer.arrays(nodes, groups, label)),
        classes=huggingface.classes(features.get(label or "", {})),
    )


def _head(table: Any, nodes: Sequence[Node], groups: list[footer.Group]) -> Columns:
    """The first rows, if any column's meaning depends on them and they can be read."""
    index = next((index for index, group in enumerate(groups) if group.rows), None)
    if index is None or all(node.kind == "fixed" for node in nodes):
        return {}
    rows = min(max(DATA_READ * groups[index].rows // max(groups[index].nbytes, 1), 8), HEAD_ROWS)
    try:
        return shred(nodes, next(table.iter_batches(rows, [index], use_threads=False)).columns)
    except (*DAMAGE, MemoryError, StopIteration):
        return {}


def _inferred(leaves: Sequence[Leaf]) -> str:
    roles = {"images": Role.IMAGE, "label": Role.LABEL}
    found = {word: [leaf.name for leaf in leaves if leaf.role is role] for word, role in roles.items()}
    parts = [f"{word} in {text.some(names)}" for word, names in found.items() if names]
    return ", ".join([text.plural(len(leaves), "column"), *parts])


def _spans(file: File, groups: list[footer.Group], like: Where) -> Iterator[Span]:
    total = max(sum(group.nbytes for group in groups), 1)
    start = first = rows = nbytes = 0
    for index, group in enumerate(groups, 1):
        rows, nbytes = rows + group.rows, nbytes + group.nbytes
        if nbytes >= SPAN_BYTES or rows >= 16 * SPAN_RECORDS or index == len(groups):
            where = Where(range(start, index), first, like.leaves, like.row_bytes, like.names)
            yield Span(FORMAT.name, file.path, where, file.size * nbytes // total, rows)
            start, first, rows, nbytes = index, first + rows, 0, 0


@dataclass
class _Cursor:
    """How far the reading of one row group has come."""

    index: int
    first: int
    rows: int
    done: int = 0


def read(span: Span, quick: bool) -> Iterator[Batch]:
    where: Where = span.where
    with storage.open_file(span.file) as file:
        table = opened(file, whole_chunks=span.nbytes <= 2 * SPAN_BYTES)
        nodes, first = nodes_of(table.schema_arrow), where.first
        for index in where.groups:
            group = table.metadata.row_group(index)
            row_bytes = max(group.total_byte_size // max(group.num_rows, 1), where.row_bytes, 1)
            if quick:
                for count in _lots(group.num_rows):
                    yield Batch(count, {}, sizes=np.full(count, row_bytes))
            elif group.num_rows:
                step = min(max(BATCH_BYTES // row_bytes, 1), SPAN_RECORDS)
                yield from _group(table, nodes, _Cursor(index, first, group.num_rows), step, where.names)
            first += group.num_rows


def _lots(rows: int) -> Iterator[int]:
    return (min(SPAN_RECORDS, rows - first) for first in range(0, rows, SPAN_RECORDS))


def _group(table: Any, nodes: Sequence[Node], at: _Cursor, step: int, names: str | None) -> Iterator[Batch]:
    error: Exception = OSError("it has fewer rows than the footer says")
    # A failure takes its whole batch with it, so a second go in small steps saves the rows before it.
    for rows in dict.fromkeys([step, max(min(step, at.rows) // 128, 1)]):
        try:
            yield from _rows(table, nodes, at, rows, names)
        except (*DAMAGE, MemoryError) as failure:
            error = failure
        if at.done == at.rows:
            return
    place = (
        f"row group {at.index} cannot be read from row {at.first + at.done:,} to {at.first + at.rows - 1:,}"
    )
    why = _failure(place, error)
    for count in _lots(at.rows - at.done):
        finding = Finding(why.rule, why.severity, why.message, record=0, count=count)
        yield Batch(count, {}, sizes=np.zeros(count, np.int64), lost=np.ones(count, bool), findings=[finding])


def _rows(table: Any, nodes: Sequence[Node], at: _Cursor, step: int, names: str | None) -> Iterator[Batch]:
    reached = 0
    for rows in table.iter_batches(step, [at.index], use_threads=False):
        pulse.beat()
        reached += len(rows)
        if (count := min(reached, at.rows) - at.done) > 0:
            fresh = rows.slice(len(rows) - (reached - at.done), count)
            fresh.validate()
            stored = shred(nodes, fresh.columns)
            keys = stored[names + VALUES] if names else None
            at.done += count
            yield Batch(count, stored, keys if isinstance(keys, Blobs) else None, _sizes(stored))


def _sizes(stored: Columns) -> Indices:
    values = (row_sizes(column) for key, column in stored.items() if key.endswith(VALUES))
    return sum(values, np.zeros(len(next(iter(stored.values()))), np.int64))


def interpret(span: Span, batch: Batch) -> Content:
    return content.content(span.where.leaves, batch.stored) if batch.stored else Content({})
