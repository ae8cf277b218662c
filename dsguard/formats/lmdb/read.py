"""Read the records in a database's leaf pages and take their values apart."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dsguard import storage, text
from dsguard.formats.lmdb import counts, keys, order, values
from dsguard.formats.lmdb.layout import KEY, VALUE, Convention, Family, Hole, Leaves, Picked
from dsguard.formats.lmdb.pages import SUB_DATABASE, Nodes, Pages
from dsguard.formats.lmdb.surveying import survey
from dsguard.model.columns import Blobs, Columns, Indices, Mask, runs
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Span
from dsguard.model.records import Batch, Content, Field, Role
from dsguard.payloads import wire

__all__ = ["interpret", "read", "survey"]

LARGEST_VALUE = 1 << 30


def read(span: Span, quick: bool) -> Iterator[Batch]:
    where = span.where
    if isinstance(where, Hole):
        yield from _lost_records(where)
        return
    with storage.open_file(span.file) as file:
        pages = Pages(file, where.geometry)
        if isinstance(where, Picked):
            yield from _batches(
                pages, where.convention, [pages.nodes_at(where.offsets, where.node_bytes)], quick
            )
        else:
            yield from _read_leaves(pages, where, quick)


def _lost_records(hole: Hole) -> Iterator[Batch]:
    total = len(hole.finding.records)
    for first in range(0, max(total, 1), SPAN_RECORDS):
        count = min(total - first, SPAN_RECORDS)
        names = hole.convention.columns + [KEY] * hole.convention.by_name
        yield Batch(
            count,
            dict.fromkeys(names, Blobs.absent(count)),
            keys=Blobs.absent(count),
            offsets=np.zeros(count, np.int64),
            lost=np.ones(count, bool),
            findings=[replace(hole.finding, count=count or None)],
        )


def _read_leaves(pages: Pages, where: Leaves, quick: bool) -> Iterator[Batch]:
    convention = where.convention
    nodes, per_page = pages.nodes(where.pages)
    nodes = pages.unshared(nodes)
    findings = _page_findings(pages, where.pages[per_page < 0])
    findings += _misplaced(pages, where, nodes, per_page, slice(len(where.pages)))
    named = nodes.flags == SUB_DATABASE
    if named.any() and not convention.beside_named:
        findings.append(unchecked(f"the named database {keys.shown(nodes.keys[named].at(0))} was not read"))
    if where.other_pages is None:
        skipped = named | counts.is_metadata(nodes.keys, convention) if convention.metadata else named
        members = [nodes[~skipped] if skipped.any() else nodes]
    else:
        others, per_page = pages.nodes(where.other_pages)
        findings = findings or _misplaced(pages, where, others, per_page, slice(len(where.pages), None))
        members = _grouped(nodes, others, convention)
        broken = np.union1d(nodes.offsets[~nodes.sound], others.offsets[~others.sound])
        findings += _page_findings(pages, np.unique(broken // pages.geometry.page_size))
    if findings:
        yield Batch(0, dict.fromkeys(convention.columns, Blobs.absent(0)), findings=findings)
    yield from _batches(pages, convention, members, quick, damaged=where.damaged or bool(findings))


def _page_findings(pages: Pages, numbers: Indices) -> list[Finding]:
    if not len(numbers):
        return []
    first = int(numbers[0])
    more = f" and {len(numbers) - 1:,} more are" if len(numbers) > 1 else " is"
    message = f"leaf page {first:,}{more} damaged; entries there are lost, and later records move up"
    return [corrupt(message, offset=first * pages.geometry.page_size)]


def _misplaced(pages: Pages, where: Leaves, nodes: Nodes, per_page: Indices, rows: slice) -> list[Finding]:
    """`rows` are those of these pages among the fences."""
    backwards = where.convention.backwards
    findings = order.disorder(nodes, backwards=backwards)
    return (
        findings
        if findings or where.fences is None
        else order.strays(pages, nodes, per_page, where.fences[rows], backwards=backwards)
    )


def _grouped(nodes: Nodes, others: Nodes, convention: Convention) -> list[Nodes]:
    """For each family, each record's entry. One that is not there has an offset of -1."""
    main, *families = convention.families
    numbers = keys.numbers_in(nodes.keys, main.prefix, convention.digits)
    members, numbers = [nodes[numbers >= 0]], numbers[numbers >= 0]
    others = others if len(others) else nodes
    for family in families:
        own = keys.numbers_in(others.keys, family.prefix, convention.digits)
        ranks = np.argsort(own)
        rows = ranks.take(np.searchsorted(own, numbers, sorter=ranks), mode="clip")
        entries, there = others[rows], own[rows] == numbers
        members.append(
            replace(
                entries,
                offsets=np.where(there, entries.offsets, -1),
                sound=there,
                sizes=entries.sizes * there,
            )
        )
    return members


def _batches(
    pages: Pages, convention: Convention, members: list[Nodes], quick: bool, *, damaged: bool = False
) -> Iterator[Batch]:
    sizes = np.sum([nodes.sizes * ~pages.cut_off(nodes) for nodes in members], axis=0)
    # A span is cut by the average size, so one batch usually does.
    for rows in wire.lots(sizes, SPAN_BYTES * 5 // 4):
        batch = _batch(pages, convention, [nodes[rows] for nodes in members], quick, damaged)
        yield replace(batch, sizes=sizes[rows])


def _batch(pages: Pages, convention: Convention, members: list[Nodes], quick: bool, damaged: bool) -> Batch:
    main = members[0]
    stored: Columns = {KEY: main.keys} if convention.by_name and not quick else {}
    lost, findings = np.zeros(len(main), bool), []
    for name, family, nodes in zip(
        convention.columns, convention.families or [Family(b"")], members, strict=True
    ):
        absent, cut_off = nodes.offsets < 0, pages.cut_off(nodes)
        huge = (nodes.sizes > LARGEST_VALUE) & ~cut_off
        broken = ~nodes.sound & ~absent
        if not quick:
            column = stored[name] = pages.values(replace(nodes, sound=nodes.sound & ~huge))
            broken = ~(column.present | absent | cut_off | huge)
        missing = absent & family.required
        findings += _faults(pages, nodes, cut_off & ~lost, broken & ~lost)
        findings += _missing(family, missing & ~lost & ~cut_off, damaged)
        findings += [
            unchecked("the value is larger than 1 GiB", record=row) for row in np.flatnonzero(huge).tolist()
        ]
        lost |= cut_off | broken | missing & damaged
    return Batch(len(main), stored, main.keys, offsets=main.offsets, lost=lost, findings=findings)


def _faults(pages: Pages, nodes: Nodes, cut_off: Mask, broken: Mask) -> list[Finding]:
    if not (cut_off | broken).any():
        return []
    ending = f"the file is cut off at {text.size(pages.file.size)}, before the end of the value"
    findings = [
        Finding("container-corrupt", "error", ending, record=first, count=count if count > 1 else None)
        for first, count in runs(cut_off)
    ]
    offsets = np.where(nodes.sound, nodes.value_offsets, nodes.offsets)
    for row in np.flatnonzero(broken).tolist():
        place = "the first page of the value" if nodes.sound[row] else "the entry in its leaf page"
        findings.append(
            Finding("container-corrupt", "error", f"{place} is damaged", record=row, offset=int(offsets[row]))
        )
    return findings


def _missing(family: Family, rows: Mask, damaged: bool) -> list[Finding]:
    entry = f"`{keys.shown(family.prefix)}` entry"
    rule, message = (
        ("container-corrupt", f"its {entry} is lost") if damaged else ("count-mismatch", f"has no {entry}")
    )
    return [
        Finding(rule, "error", message, record=first, count=count if count > 1 else None)
        for first, count in runs(rows)
    ]


def interpret(span: Span, batch: Batch) -> Content:
    convention: Convention = span.where.convention
    stored = {name: column for name, column in batch.stored.items() if isinstance(column, Blobs)}
    if not stored:
        return Content({})
    if not convention.grouped:
        return values.content(stored[VALUE], convention)
    fields = {
        family.field: Field(family.role, stored[family.column], optional=not family.required)
        for family in convention.families
    }
    texts = (stored[family.column] for family in convention.families if family.role is Role.TEXT)
    return Content(fields, [finding for column in texts for finding in _not_utf8(column)])


def _not_utf8(texts: Blobs) -> Iterator[Finding]:
    for row, value in enumerate(texts):
        try:
            str(value, "utf-8")
        except UnicodeDecodeError:
            yield Finding("label-range", "warning", "its text is not UTF-8, as loaders decode it", record=row)
