"""Walk a TFRecord file record by record, and find the way on after damage."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from struct import Struct
from typing import NamedTuple

import numpy as np

from dsguard import text
from dsguard.formats.sequential import BATCH_BYTES, MAX_RECORD_BYTES, Picked, Source, Stretch, too_large
from dsguard.formats.tfrecord.frames import HEADER, OVERHEAD, checksum, length_in, payloads_in
from dsguard.model.columns import Blobs, Columns, Indices, everywhere
from dsguard.model.finding import Finding, corrupt
from dsguard.model.parts import SPAN_RECORDS
from dsguard.model.records import Batch
from dsguard.storage import File

COLUMN = "record"

_SEARCH_STEP = 1 << 16
_SHORT = 32 << 10
_length_at = Struct("<Q").unpack_from


class Record(NamedTuple):
    offset: int
    size: int
    # Where the walk goes on, if it can.
    following: int | None
    payload: bytes | memoryview = b""
    fault: Finding | None = None


def records(source: Source, stretch: Stretch, *, quick: bool) -> Iterator[Record]:
    """Damage that hides how many records it cost stands as one."""
    at: int | None = stretch.start
    while at is not None and at != stretch.stop and (header := bytes(source.view(at, HEADER))):
        size = length_in(header)
        record = _damaged(source, at, header) if size is None else _record(source, at, size, quick=quick)
        yield record
        at = record.following


def _record(source: Source, at: int, size: int, *, quick: bool) -> Record:
    payload = b"" if quick or size > MAX_RECORD_BYTES else source.view(at + HEADER, size + 4)[:size]
    stated = source.view(at + HEADER + size, 4)
    if len(stated) < 4:
        message = f"is cut off inside this record, which should have {text.size(size)}"
        return Record(at, 0, None, fault=source.ending(message, at))
    fault = None
    if size > MAX_RECORD_BYTES:
        fault = too_large(size)
    elif not quick and checksum(payload) != int.from_bytes(stated, "little"):
        fault = corrupt("fails its data checksum, so TensorFlow stops with `corrupted record`", at)
    return Record(at, size, at + size + OVERHEAD, payload, fault)


def _damaged(source: Source, at: int, header: bytes) -> Record:
    if len(header) < HEADER:
        message = "is cut off inside this record's header, where TensorFlow stops without an error"
        return Record(at, 0, None, fault=source.ending(message, at))
    resumes = find_header(source, at + 1)
    what = "fails its length checksum" if any(header) else "has zeros in place of a record"
    extent = (
        "no record follows" if resumes is None else f"the next record is {text.size(resumes - at)} further on"
    )
    return Record(at, 0, resumes, fault=corrupt(f"{what}; {extent}", at))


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
    at: int | None = stretch.start
    last_fault = None
    while at is not None and at != stretch.stop:
        frames = _short_frames(source, at, stretch.stop)
        if frames and (batch := _sound_batch(frames, at + frames.starts, quick=quick)):
            at, last_fault = at + frames.nbytes, None
            yield batch
            continue
        lot, first, at = [], at, None
        for record in records(source, replace(stretch, start=first), quick=quick):
            lot.append(record)
            at, last_fault = record.following, record.fault
            if at is not None and (at - first >= BATCH_BYTES or len(lot) == SPAN_RECORDS):
                break
        if lot:
            yield _batch_of(lot, quick=quick)
    if source.fault is not None and source.fault is not last_fault:
        yield Batch(0, {}, findings=[source.fault])


def picked_batches(file: File, picked: Picked, *, quick: bool) -> Iterator[Batch]:
    for lot, windows in picked.lots(file):
        if batch := _sound_batch(windows, lot.starts, quick=quick):
            yield batch
            continue
        found = (islice(records(*place, quick=quick), 1) for place in lot.places(file, windows))
        if firsts := list(chain.from_iterable(found)):
            yield _batch_of(firsts, quick=quick)


def _short_frames(source: Source, start: int, stop: int | None) -> Blobs | None:
    """A batch of frames by their stated lengths alone, if they are short enough for that to save time."""
    size = length_in(bytes(source.view(start, HEADER)))
    if size is None or size > _SHORT:
        return None
    reach = BATCH_BYTES if stop is None else min(stop - start, BATCH_BYTES)
    window = source.view(start, reach + _SHORT + OVERHEAD)
    at, edges, end = 0, [0], min(reach, len(window) - HEADER)
    while at < end and len(edges) <= SPAN_RECORDS:
        at += _length_at(window, at)[0] + OVERHEAD
        edges.append(at)
    return Blobs.end_to_end(np.frombuffer(window, np.uint8), np.diff(edges)) if at <= len(window) else None


def _sound_batch(frames: Blobs, offsets: Indices, *, quick: bool) -> Batch | None:
    """All at once, which is several times as fast. It is `records` that says what is wrong."""
    if (payloads := payloads_in(frames, quick=quick)) is None:
        return None
    stored: Columns = {} if quick else {COLUMN: payloads}
    return Batch(len(frames), stored, sizes=payloads.sizes, offsets=offsets, lost=np.zeros(len(frames), bool))


def _batch_of(lot: list[Record], *, quick: bool) -> Batch:
    offsets, sizes, _, payloads, faults = zip(*lot, strict=True)
    return Batch(
        len(lot),
        {} if quick else {COLUMN: Blobs.of(payloads)},
        sizes=np.array(sizes, np.int64),
        offsets=np.array(offsets, np.int64),
        lost=np.array([fault is not None for fault in faults]),
        findings=[replace(fault, record=row) for row, fault in enumerate(faults) if fault is not None],
    )
