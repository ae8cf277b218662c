"""Read a span of arrays. Which format they are in makes no difference here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from dsguard import pulse
from dsguard.formats.arrays.contiguous import Contiguous
from dsguard.formats.arrays.model import (
    NEVER_WRITTEN,
    DType,
    Packing,
    RecordRows,
    Rows,
    SideRows,
    StoredArray,
)
from dsguard.formats.arrays.session import Session
from dsguard.model.columns import Blobs, Column, Indices, Mask, row_sizes, runs
from dsguard.model.finding import Finding
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Span
from dsguard.model.records import Batch
from dsguard.storage.ranges import read_ranges

# Below the size at which the allocator asks the kernel for fresh pages each time.
BATCH_BYTES = SPAN_BYTES // 2
SIDE_ROWS = 2 * SPAN_RECORDS
SMALL_BYTES = 64 << 10
ORDINARY = 1e30
# The column of a batch in which each record is a whole array.
VALUES = "values"


def read(span: Span, quick: bool) -> Iterator[Batch]:
    where: RecordRows | SideRows = span.where
    if isinstance(where, RecordRows):
        with Session() as session:
            for rows in lots(session, where.arrays, where.rows, SPAN_RECORDS):
                yield _batch(session, where.arrays, rows, quick)
        return
    with Session() as session:
        if where.values:
            yield _values(session, where.values)
        for array, stretch in _unsettled(session, where.pieces):
            for rows in lots(session, (array,), stretch, side_rows(array)):
                yield _side_batch(session, array, rows)


def _unsettled(
    session: Session, pieces: Sequence[tuple[StoredArray, range]]
) -> Iterator[tuple[StoredArray, range]]:
    """Without the small arrays of ordinary floats or wide integers, which are read and judged together."""
    alike: dict[tuple[str, DType], list[tuple[int, int, int]]] = defaultdict(list)
    for place, (array, rows) in enumerate(pieces):
        source, nbytes = array.source, array.rows * array.row_bytes
        is_numbers = array.dtype.kind in "iuf" and array.dtype.itemsize > 1
        is_whole = len(rows) == array.rows and not array.gaps
        if type(source) is Contiguous and is_numbers and is_whole and nbytes <= min(SMALL_BYTES, source.room):
            alike[source.file, array.dtype].append((place, source.offset, nbytes))
    settled = set()
    for (file, dtype), members in alike.items():
        places, offsets, sizes = np.array(members).T
        values = read_ranges(session.file(file), offsets, sizes, int(sizes.sum())).copy()
        with np.errstate(invalid="ignore"):
            peaks = np.maximum.reduceat(np.abs(values.buffer.view(dtype)), values.starts // dtype.itemsize)
            settled.update(places[peaks.astype(np.float64) < ORDINARY].tolist())
    return (piece for place, piece in enumerate(pieces) if place not in settled)


def side_rows(array: StoredArray) -> int:
    """The most rows in a batch of other data, whose values of varying length nobody has measured."""
    return 1024 if array.packing else SIDE_ROWS


def fetch(session: Session, array: StoredArray, rows: Indices) -> Rows:
    """Rows with every fault that they have, in the form that Batch.stored wants."""
    faults = {gap.fault: covered for gap in array.gaps if (covered := gap.covers(rows)).any()}
    skipped = np.zeros(len(rows), bool)
    for fault, covered in faults.items():
        is_blank = fault.message == NEVER_WRITTEN.message and array.packing is not Packing.NESTED
        if fault.loses_rows or is_blank:
            skipped |= covered
    result = Rows(_blank(array, len(rows)), faults)
    if array.source is not None and array.row_bytes and not skipped.all():
        got = array.source.read(session, rows[~skipped])
        result.column = _scattered(got.column, result.column, ~skipped) if skipped.any() else got.column
        for fault, covered in got.faults.items():
            result.blame(fault, np.flatnonzero(~skipped)[covered])
    if not isinstance(result.column, Blobs):
        result.column = result.column.view(array.stored_dtype)
    pulse.beat()
    return result


def _blank(array: StoredArray, count: int) -> Column:
    if array.packing:
        return Blobs.end_to_end(np.empty(0, np.uint8), np.zeros(count, np.int64))
    return array.filled(count)


def _scattered(values: Column, blank: Column, places: Mask) -> Column:
    if isinstance(values, Blobs):
        starts, sizes = np.zeros((2, len(places)), np.int64)
        starts[places], sizes[places] = values.starts, values.sizes
        return Blobs(values.buffer, starts, sizes)
    whole = np.array(blank, order="C")
    whole[places] = values
    return whole


def lots(
    session: Session, arrays: Sequence[StoredArray], wanted: range | Indices, most: int
) -> Iterator[Indices]:
    """Cut rows into batches, at the edges of bands where their sizes allow it."""
    step = rows_in(arrays, BATCH_BYTES, most, whole_bands=False)
    for first in range(0, len(wanted), step):
        lot = wanted[first : first + step]
        rows = np.arange(lot.start, lot.stop) if isinstance(lot, range) else lot.astype(np.int64)
        known = [sizes for array in arrays if (sizes := _listed_sizes(session, array, rows)) is not None]
        if not known:
            yield rows
            continue
        # The step came from a sample, and these values may be far larger.
        ends = np.cumsum(np.sum(known, axis=0))
        yield from np.split(rows, np.flatnonzero(np.diff(ends // SPAN_BYTES)) + 1)


def rows_in(arrays: Sequence[StoredArray], nbytes: int, most: int, *, whole_bands: bool) -> int:
    """How many rows make about so many bytes without cutting a band, unless one band is more."""
    total = max(sum(array.row_bytes for array in arrays), 1)
    # A span is a whole number of batches, so that no row is left over for a batch of its own.
    batches = max(nbytes // BATCH_BYTES, 1)
    rows = min(max(nbytes // batches // total * batches, 1), most)
    bands = [(a.source.band, a.row_bytes) for a in arrays if a.source and a.source.band > 1]
    band, row_bytes = max(bands, key=prod, default=(1, 0))
    if rows >= band:
        return rows - rows % band
    # A band of narrow rows, such as labels, is cheap to decode again for every few of the wide ones.
    return min(band, max(rows, 8 * band * row_bytes // total)) if whole_bands else rows


def _listed_sizes(session: Session, array: StoredArray, rows: Indices) -> Indices | None:
    if not array.packing or array.source is None:
        return None
    present = np.ones(len(rows), bool)
    for gap in array.gaps:
        present &= ~gap.covers(rows)
    listed = array.source.sizes(session, rows[present]) if present.any() else None
    if listed is None:
        return None
    sizes = np.zeros(len(rows), np.int64)
    sizes[present] = listed
    return sizes


def _batch(session: Session, arrays: Sequence[StoredArray], rows: Indices, quick: bool) -> Batch:
    stored, findings = {}, []
    sizes, lost = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
    for array in arrays:
        listed = _listed_sizes(session, array, rows) if quick else None
        if quick and (listed is not None or not array.packing):
            faults = {gap.fault: gap.covers(rows) for gap in array.gaps}
            sizes += array.row_bytes if listed is None else listed
        else:
            got = fetch(session, array, rows)
            stored[array.name], faults = got.column, got.faults
            sizes += row_sizes(got.column)
        for fault, covered in faults.items():
            findings += [fault.about(array.name, first, count) for first, count in runs(covered)]
            lost |= covered & fault.loses_rows
    return Batch(
        len(rows), {} if quick else stored, sizes=sizes, lost=lost if lost.any() else None, findings=findings
    )


def _side_batch(session: Session, array: StoredArray, rows: Indices) -> Batch:
    """The survey has reported the gaps, so only what reading reveals is a finding here."""
    got = fetch(session, array, rows)
    known = {gap.fault for gap in array.gaps}
    findings: list[Finding] = []
    lost = np.zeros(len(rows), bool)
    for fault, covered in got.faults.items():
        lost |= covered
        if fault not in known:
            findings += [fault.about(array.name, first, count) for first, count in runs(covered)]
    if len(array.shape) == 1 and array.dtype.kind in "biufc" and not isinstance(got.column, Blobs):
        # As one row, since facts about each single number would outweigh the numbers.
        line = got.column[~lost] if got.faults else got.column
        return Batch(
            1, {array.name: line[None]}, findings=[replace(f, record=None, count=None) for f in findings]
        )
    return Batch(len(rows), {array.name: got.column}, lost=lost, findings=findings)


def _values(session: Session, arrays: Sequence[StoredArray]) -> Batch:
    values, findings = [], []
    for position, array in enumerate(arrays):
        got = fetch(session, array, np.arange(array.rows))
        values.append(None if got.faults else whole_value(got.column))
        findings += [fault.about(array.name, position) for fault in got.faults]
    column = Blobs.of(values)
    keys = Blobs.of_text(array.name for array in arrays)
    return Batch(len(arrays), {VALUES: column}, keys, lost=~column.present, findings=findings)


def whole_value(column: Column) -> memoryview:
    return column.at(0) if isinstance(column, Blobs) else np.ascontiguousarray(column).view(np.uint8).data
