"""From a file's arrays to its parts: one for each row set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from dsguard import text
from dsguard.formats import rowsets
from dsguard.formats.arrays import fields, names, sides
from dsguard.formats.arrays.batches import fetch, rows_in
from dsguard.formats.arrays.misfits import Candidate
from dsguard.formats.arrays.model import CUT_OFF, UNWRITTEN, Gap, Layout, RecordRows, StoredArray
from dsguard.formats.arrays.session import HELD_BYTES, Session
from dsguard.model.columns import Blobs, Indices, index_type, row_sizes
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, ArrayInfo, Part, Span
from dsguard.model.records import Role

SAMPLED_ROWS = 32
SAMPLED_BYTES = 4 << 20
# Below this, an array that was never written may be a placeholder rather than lost data.
PLACEHOLDER_BYTES = 4096
# Values of varying length share heap blocks below this size, so one cannot be read alone.
OWN_BLOCK_BYTES = 4096
MAX_CLASSES = 100_000
# More rows than this of a single number are a stream, such as tokens. Facts about each would outweigh it.
MAX_SCALAR_ROWS = 10_000_000


@dataclass
class Contents:
    """What a format found in a file."""

    format: str
    file: str
    arrays: list[StoredArray] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    depends: list[str] = field(default_factory=list)
    traits: dict[str, str] = field(default_factory=dict)
    # Why no rows can be moved unless the user names the arrays.
    doubt: str | None = None


def parts_of(contents: Contents, hints: Hints) -> list[Part]:
    arrays = {array.name: array for array in contents.arrays}
    with Session() as session:
        values = sides.single_values(session, contents.arrays)
        sets, findings = rowsets.infer(
            [_candidate(a) for a in arrays.values() if _has_rows(a, values)], hints
        )
        members = {name for found in sets for name in found.members}
        others = [array for array in arrays.values() if array.name not in members]
        classes = _classes(session, others)
        parts = [_part(session, contents, arrays, found, hints) for found in sets]
    side_spans, unread = sides.plan(contents.format, contents.file, others, values)
    findings += [
        *unread,
        *(finding for array in others for finding in sides.gap_findings(array, vital=False)),
    ]
    misfits = {finding.array for found in sets for finding in found.findings}
    first, *rest = parts or [_without_records(contents)]
    first = replace(
        first,
        side_spans=(*first.side_spans, *side_spans),
        arrays=(*first.arrays, *(_info(array, per_record=array.name in misfits) for array in others)),
        findings=(*contents.findings, *first.findings, *findings),
    )
    depends = tuple(dict.fromkeys(contents.depends))
    return [
        replace(
            part,
            name=part.name if rest else "",
            layout=_completed(part, sets, others),
            depends=depends,
            traits=contents.traits,
            classes=classes,
        )
        for part in (first, *rest)
    ]


def _has_rows(array: StoredArray, values: set[str]) -> bool:
    return array.name not in values and array.kind != "reference"


def _candidate(array: StoredArray) -> Candidate:
    # Values of varying length are larger than their headers show.
    weight = 1 << 16 if array.kind == "vlen" else array.row_bytes
    return Candidate(array.name, array.shape, array.kind, array.rows * weight)


def _without_records(contents: Contents) -> Part:
    known = contents.arrays or not contents.findings
    return Part(
        contents.format,
        contents.file,
        records=0,
        signature="" if known else None,
        inferred=f"{text.plural(len(contents.arrays), 'array')}, no rows of records" if known else "",
        batched=False,
        immovable=f"no arrays in it look like rows of records; {rowsets.WAY_OUT}" if known else None,
    )


def _part(
    session: Session, contents: Contents, by_name: dict[str, StoredArray], found: rowsets.RowSet, hints: Hints
) -> Part:
    # The engine takes the first input and the first label for the main ones.
    order = dict.fromkeys([*found.members[:1], *found.labels, *found.members])
    arrays = tuple(_prepared(session, by_name[name], found) for name in order)
    odd = [finding.array or "" for finding in found.findings]
    part = Part(
        contents.format,
        contents.file,
        name=found.name,
        split=found.split,
        signature="\n".join(sorted([*found.members, *odd])),
        inferred=f"rows of {text.some(list(order))}",
        arrays=tuple(_info(array, per_record=True) for array in arrays),
        seekable=all(map(_is_seekable, arrays)),
        immovable=found.doubt or (None if hints.arrays else contents.doubt) or _unreadable(arrays),
        findings=found.findings,
        layout=Layout(arrays, chosen=bool(hints.arrays)),
    )
    rows, reason = _usable_rows(arrays, found.rows)
    if reason:
        findings = [finding for array in arrays for finding in sides.gap_findings(array, vital=True)]
        part = replace(part, findings=(*part.findings, *findings))
        # What is left of a cut-off file can be salvaged. Other rows must not go missing from a copy.
        if not rows or any(finding.rule == UNWRITTEN for finding in findings):
            part = replace(part, immovable=reason)
    if rows > MAX_SCALAR_ROWS and _is_stream(arrays) and not hints.arrays:
        rows, reason = 0, f"{arrays[0].name} is a stream of {found.rows:,} values, not rows of records"
        part = replace(part, inferred=reason, immovable=f"{reason}; {rowsets.WAY_OUT}")
    if reason and not rows:
        side_spans, unread = sides.plan(contents.format, contents.file, arrays, set())
        return replace(
            part, records=0, batched=False, side_spans=tuple(side_spans), findings=(*part.findings, *unread)
        )
    step = rows_in(arrays, SPAN_BYTES, SPAN_RECORDS, whole_bands=True)
    stretches = (range(first, min(first + step, rows)) for first in range(0, rows, step))
    spans = (_span(part, tuple(array.within(stretch) for array in arrays), stretch) for stretch in stretches)
    return replace(part, records=rows, spans=tuple(spans))


def _is_stream(arrays: Sequence[StoredArray]) -> bool:
    only, *others = arrays
    return not others and not only.packing and only.row_bytes <= 8


def pick(part: Part, records: Indices) -> Span | None:
    layout: Layout | None = part.layout
    if layout is None or not len(records):
        return None
    reach = range(int(records.min()), int(records.max()) + 1)
    return _span(
        part, tuple(array.within(reach) for array in layout.arrays), records.astype(index_type(reach.stop))
    )


def _span(part: Part, arrays: tuple[StoredArray, ...], rows: range | Indices) -> Span:
    nbytes = len(rows) * sum(array.row_bytes for array in arrays)
    return Span(part.format, part.path, RecordRows(arrays, rows), nbytes, len(rows))


def _usable_rows(arrays: Sequence[StoredArray], rows: int) -> tuple[int, str | None]:
    """How many rows become records, and why if not all."""
    widest = max(arrays, key=lambda array: array.row_bytes)
    if widest.row_bytes > sides.MAX_ROW_BYTES:
        size, limit = text.size(widest.row_bytes), sides.MAX_ROW_BYTES >> 20
        return 0, f"one row of {widest.name} is {size}, over the limit of {limit} MiB for a record"
    if not widest.row_bytes and sides.is_hollow(rows, 0):
        return 0, "its rows hold no values"
    gaps = [gap for array in arrays for gap in array.gaps]
    row_bytes = sum(array.row_bytes for array in arrays)
    if not gaps or not sides.is_hollow((hollow := Gap.union(gaps)).rows, row_bytes):
        return rows, None
    reason = f"{hollow.rows:,} of its {rows:,} rows are not stored in full"
    tail = int(hollow.starts[-1])
    if hollow.stops[-1] < rows or sides.is_hollow(hollow.rows - (rows - tail), row_bytes):
        return 0, reason
    # Unless the file is cut off anyway, rows that one array lacks and another has must still be read.
    beyond = (sum(gap.within(range(tail, rows)).rows for gap in array.gaps) for array in arrays)
    is_cut = any(gap.fault == CUT_OFF for gap in gaps)
    return tail if is_cut or min(beyond) >= rows - tail else 0, reason


def _prepared(session: Session, array: StoredArray, found: rowsets.RowSet) -> StoredArray:
    """With its role, and with the size of its values if they vary."""
    if not found.named and array.rows * array.row_bytes < PLACEHOLDER_BYTES:
        gaps = (
            replace(gap, fault=replace(gap.fault, severity="warning"))
            if gap.fault.rule == UNWRITTEN and gap.rows == array.rows
            else gap
            for gap in array.gaps
        )
        array = replace(array, gaps=tuple(gaps))
    if array.name in found.labels and fields.is_label_shape(array.shape):
        array = replace(array, role=Role.LABEL)
    rows = _sampled_rows(array)
    if not len(rows):
        return array
    sizes = array.source.sizes(session, rows) if array.source and array.packing else None
    if sizes is not None:
        rows = rows[np.cumsum(sizes) - sizes < SAMPLED_BYTES]
    column = fetch(session, array, rows).column
    if fields.may_hold_images(array) and fields.are_images(column):
        array = replace(array, role=Role.IMAGE)
    return replace(array, mean_value_bytes=int((row_sizes(column) if sizes is None else sizes).mean()) + 1)


def _sampled_rows(array: StoredArray) -> Indices:
    """A few sound rows from all over an array whose header does not tell enough."""
    source = array.source
    telling = array.packing or fields.may_hold_images(array)
    if not telling or source is None or not array.rows or array.row_bytes > sides.MAX_ROW_BYTES:
        return np.empty(0, np.int64)
    cost = source.band * array.row_bytes
    if cost > HELD_BYTES:
        return np.empty(0, np.int64)
    count = min(max(SAMPLED_BYTES // max(cost, 1), 1), SAMPLED_ROWS, array.rows)
    spread = np.arange(count) * (array.rows // count)
    nearby = np.arange(min(max(SAMPLED_BYTES // array.row_bytes, 1), 8, array.rows))
    rows = np.union1d(spread, nearby)
    for gap in array.gaps:
        rows = rows[~gap.covers(rows)]
    return rows


def _is_seekable(array: StoredArray) -> bool:
    own_blocks = not array.packing or array.row_bytes >= OWN_BLOCK_BYTES
    return array.source is not None and array.source.seekable and own_blocks


def _unreadable(arrays: Sequence[StoredArray]) -> str | None:
    reasons = (
        f"{a.name} {gap.fault.message}" for a in arrays for gap in a.gaps if gap.fault.rule == UNCHECKED
    )
    return next(reasons, None)


def _info(array: StoredArray, *, per_record: bool) -> ArrayInfo:
    is_label = array.role is Role.LABEL
    itemsize = (
        array.mean_value_bytes // max(prod(array.shape[1:]), 1) if array.packing else array.dtype.itemsize
    )
    return ArrayInfo(
        array.name, array.shape, array.kind, itemsize, per_record, is_label, array.filters, array.touched
    )


def _completed(part: Part, sets: Sequence[rowsets.RowSet], others: Sequence[StoredArray]) -> Layout | None:
    """With what a copy leaves out, which depends on the file's other row sets."""
    layout: Layout | None = part.layout
    if layout is None:
        return None
    split, splits = names.split_of(layout.arrays[0].name), {names.split_of(s.members[0]) for s in sets}
    elsewhere = {array.name for array in others if split and _of_another_split(array, split)}
    unclaimed = {name for name in elsewhere if names.split_of(name) not in splits}
    if not layout.chosen:
        elsewhere, unclaimed = elsewhere - unclaimed, set()
    broken = {array.name for array in others if any(gap.fault.loses_rows for gap in array.gaps)}
    foreign = {name for found in sets for name in found.members} - {array.name for array in layout.arrays}
    left_out = frozenset(foreign | elsewhere | broken)
    unmoved = {array.name for array in others if array.shape[:1] == (part.records,)} - left_out
    notes = (
        (unclaimed, "Left out, as they belong to another split"),
        (broken, "Left out, as they cannot be read in full"),
        (unmoved, "Copied whole into every shard, although they have as many rows as the records"),
    )
    said = tuple(f"{why}: {text.some(sorted(listed))}." for listed, why in notes if listed)
    return replace(layout, left_out=left_out, notes=said)


def _of_another_split(array: StoredArray, split: str) -> bool:
    """A train_mean serves every split, so tables stay in all of them."""
    other = names.split_of(array.name) not in (None, split)
    return other and bool(array.shape) and names.meaning_of(array.name) is not names.Meaning.TABLE


def _classes(session: Session, others: Sequence[StoredArray]) -> tuple[str, ...]:
    for array in others:
        is_list = array.kind == "string" and len(array.shape) == 1 and 0 < array.rows <= MAX_CLASSES
        if is_list and names.lists_classes(array.name) and array.rows * array.row_bytes <= SPAN_BYTES:
            got = fetch(session, array, np.arange(array.rows))
            if not got.faults:
                texts = got.column if isinstance(got.column, Blobs) else fields.texts(got.column)
                return tuple(texts.texts())
    return ()
