"""Walk a TFRecord file record by record, and find the way on after damage."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dsguard import text
from dsguard.formats.sequential import BATCH_BYTES, MAX_RECORD_BYTES, Source, Stretch, too_large
from dsguard.formats.tfrecord.frames import HEADER, OVERHEAD, checksum, length_in
from dsguard.model.columns import Blobs, everywhere
from dsguard.model.finding import Finding, corrupt
from dsguard.model.parts import SPAN_RECORDS
from dsguard.model.records import Batch

COLUMN = "record"

_SEARCH_STEP = 1 << 16


class Record(NamedTuple):
    offset: int
    size: int
    payload: bytes | memoryview = b""
    fault: Finding | None = None


def records(source: Source, stretch: Stretch, *, quick: bool) -> Iterator[Record]:
    """Damage that hides how many records it cost stands as one."""
    at: int | None = stretch.start
    while at is not None and at != stretch.stop and (header := bytes(source.view(at, HEADER))):
        if (size := length_in(header)) is None:
            record, at = _damaged(source, at, header)
        else:
            record, at = _record(source, at, size, quick=quick)
        yield record


def _record(source: Source, at: int, size: int, *, quick: bool) -> tuple[Record, int | None]:
    payload = b"" if quick or size > MAX_RECORD_BYTES else source.view(at + HEADER, size + 4)[:size]
    stated = source.view(at + HEADER + size, 4)
    if len(stated) < 4:
        message = f"is cut off inside this record, which should have {text.size(size)}"
        return Record(at, 0, fault=source.ending(message, at)), None
    fault = None
    if size > MAX_RECORD_BYTES:
        fault = too_large(size)
    elif not quick and checksum(payload) != int.from_bytes(stated, "little"):
        fault = corrupt("fails its data checksum, so TensorFlow stops with `corrupted record`", at)
    return Record(at, size, payload, fault), at + size + OVERHEAD


def _damaged(source: Source, at: int, header: bytes) -> tuple[Record, int | None]:
    if len(header) < HEADER:
        message = "is cut off inside this record's header, where TensorFlow stops without an error"
        return Record(at, 0, fault=source.ending(message, at)), None
    resumes = find_header(source, at + 1)
    what = "fails its length checksum" if any(header) else "has zeros in place of a record"
    extent = (
        "no record follows" if resumes is None else f"the next record is {text.size(resumes - at)} further on"
    )
    return Record(at, 0, fault=corrupt(f"{what}; {extent}", at)), resumes


def find_header(source: Source, start: int, stop: int | None = None) -> int | None:
    while (stop is None or start < stop) and len(
        chunk := source.view(start, _SEARCH_STEP + HEADER)
    ) >= HEADER:
        # A length under 4 GiB ends in four zeros, and no checksum is likely to be zero.
        words = everywhere(np.frombuffer(chunk, np.uint8), "<u4")
        for place in np.flatnonzero((words[4:-4] == 0) & (words[8:] != 0)).tolist():
            if length_in(bytes(chunk[place : place + HEADER])) is not None:
                return int(start + place)
        start += _SEARCH_STEP
    return None


def batches(source: Source, stretch: Stretch, *, quick: bool) -> Iterator[Batch]:
    lot: list[Record] = []
    last_fault = None
    for record in records(source, stretch, quick=quick):
        if lot and (record.offset - lot[0].offset >= BATCH_BYTES or len(lot) == SPAN_RECORDS):
            yield batch_of(lot, quick=quick)
            lot = []
        lot.append(record)
        last_fault = record.fault
    if lot:
        yield batch_of(lot, quick=quick)
    if source.fault is not None and source.fault is not last_fault:
        yield Batch(0, {}, findings=[source.fault])


def batch_of(lot: list[Record], *, quick: bool) -> Batch:
    offsets, sizes, payloads, faults = zip(*lot, strict=True)
    return Batch(
        len(lot),
        {} if quick else {COLUMN: Blobs.of(payloads)},
        sizes=np.array(sizes, np.int64),
        offsets=np.array(offsets, np.int64),
        lost=np.array([fault is not None for fault in faults]),
        findings=[replace(fault, record=row) for row, fault in enumerate(faults) if fault is not None],
    )
