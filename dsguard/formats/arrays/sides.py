"""Arrays outside every row set. They are read and checked too, but their rows are no records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dsguard import sniff, text
from dsguard.formats.arrays import names
from dsguard.formats.arrays.batches import SIDE_ROWS, fetch, lots, rows_in, side_rows, whole_value
from dsguard.formats.arrays.fields import MIN_IMAGE_BYTES, may_hold_images
from dsguard.formats.arrays.model import UNWRITTEN, Gap, SideRows, StoredArray, unreadable
from dsguard.formats.arrays.session import Session
from dsguard.model.columns import Column
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.parts import SPAN_BYTES, Span

MAX_ROW_BYTES = 256 << 20
# Rows without storage cost time and memory all the same, so only this many are visited.
MAX_HOLLOW_ROWS = 5_000_000
MAX_HOLLOW_BYTES = 128 << 30
ARRAYS_PER_SPAN = 256
SAMPLED_ARRAYS = 8

type Piece = tuple[StoredArray, range]


def is_hollow(rows: int, row_bytes: int) -> bool:
    return rows > MAX_HOLLOW_ROWS or rows * row_bytes > MAX_HOLLOW_BYTES


def single_values(session: Session, arrays: Sequence[StoredArray]) -> set[str]:
    """The arrays that are one string of bytes each: scalars, and lines of uint8 that hold image files."""
    values = {array.name for array in arrays if not array.shape and may_hold_images(array)}
    lines = defaultdict(list)
    for array in arrays:
        is_bytes = array.kind in ("uint8", "int8") and len(array.shape) == 1
        if is_bytes and array.rows <= SPAN_BYTES and not array.gaps:
            lines[names.parent_of(array.name)].append(array)
    for group in lines.values():
        sample = group[:: -(-len(group) // SAMPLED_ARRAYS)]
        if 2 * sum(_is_image(session, array) for array in sample) >= len(sample):
            values |= {array.name for array in group if len(group) > 2 or _is_image(session, array)}
    return values


def _is_image(session: Session, array: StoredArray) -> bool:
    if array.rows < MIN_IMAGE_BYTES or array.source is None or array.source.band > SPAN_BYTES:
        return False
    head = fetch(session, array, np.arange(min(array.rows, 4 * MIN_IMAGE_BYTES)))
    return not head.faults and bool(sniff.encoding_of(whole_value(head.column)))


def whole_array(array: StoredArray) -> Iterator[Column]:
    """All rows in order, for a copy. Raises ValueError if they cannot all be had."""
    if array.row_bytes > MAX_ROW_BYTES or is_hollow(sum(gap.rows for gap in array.gaps), array.row_bytes):
        raise ValueError("it is too large to put into every shard")
    with Session() as session:
        for rows in lots(session, [array], range(array.rows if array.row_bytes else 0), side_rows(array)):
            got = fetch(session, array, rows)
            if fault := next((fault for fault in got.faults if fault.loses_rows), None):
                raise ValueError(f"it {fault.message}")
            yield got.column


def gap_findings(array: StoredArray, *, vital: bool) -> Iterator[Finding]:
    """`vital` is for an array of records that has too many or too large rows to be read as such."""
    for gap in array.gaps:
        fault = gap.fault
        if fault.rule == UNWRITTEN and not vital:
            if names.is_bookkeeping(array.name):
                continue
            fault = replace(fault, severity="warning")
        if gap.rows < array.rows:
            where = f"{text.plural(gap.rows, 'row')} of {array.rows:,}, from row {gap.starts[0]:,}"
            fault = replace(fault, message=f"{fault.message} ({where})")
        yield fault.about(array.name)


def plan(
    format: str, file: str, arrays: Sequence[StoredArray], values: set[str]
) -> tuple[list[Span], list[Finding]]:
    """Spans over all that is stored, and findings about what cannot be read."""
    spans, findings = [], []
    pieces: list[Piece] = []
    groups = defaultdict(list)
    for array in arrays:
        if array.name in values and not array.gaps and array.row_bytes <= MAX_ROW_BYTES:
            groups[names.parent_of(array.name)].append((array, range(array.rows)))
        elif (readable := _in_modest_rows(array)) is None:
            findings.append(unreadable("is too large to read in the layout that it has").about(array.name))
        else:
            pieces += _pieces(readable)
    for group in groups.values():
        for lot, nbytes in _in_spans(group):
            spans.append(Span(format, file, SideRows(values=tuple(array for array, _ in lot)), nbytes))
    spans += [Span(format, file, SideRows(tuple(lot)), nbytes) for lot, nbytes in _in_spans(pieces)]
    return spans, findings


def _in_modest_rows(array: StoredArray) -> StoredArray | None:
    hollow = sum(gap.rows for gap in array.gaps)
    if array.source is None or (array.row_bytes <= SPAN_BYTES and not is_hollow(hollow, array.row_bytes)):
        return array
    flattened = array.source.flattened()
    if flattened is not None:
        array = replace(array, source=flattened[0], shape=flattened[1], gaps=())
    elif _nothing_stored(array):
        return replace(array, source=None)
    elif is_hollow(hollow, array.row_bytes):
        return None
    return array if array.row_bytes <= MAX_ROW_BYTES else None


def _nothing_stored(array: StoredArray) -> bool:
    gaps = [gap for gap in array.gaps if gap.fault.severity == "error" or gap.fault.rule == UNCHECKED]
    return bool(gaps) and Gap.union(gaps).rows == array.rows


def _pieces(array: StoredArray) -> Iterator[Piece]:
    if array.source is None or not array.row_bytes or _nothing_stored(array):
        return
    step = rows_in([array], SPAN_BYTES, 256 * SIDE_ROWS, whole_bands=True)
    for first in range(0, array.rows, step):
        rows = range(first, min(first + step, array.rows))
        yield array.within(rows), rows


def _in_spans(pieces: Sequence[Piece]) -> Iterator[tuple[list[Piece], int]]:
    lot: list[Piece] = []
    total = 0
    for array, rows in pieces:
        nbytes = len(rows) * array.row_bytes
        if lot and (total + nbytes > SPAN_BYTES or len(lot) == ARRAYS_PER_SPAN):
            yield lot, total
            lot, total = [], 0
        lot.append((array, rows))
        total += nbytes
    if lot:
        yield lot, total
