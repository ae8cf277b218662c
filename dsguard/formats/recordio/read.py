"""Read the records of a .rec file and take their payloads apart."""

from collections.abc import Iterator

import numpy as np

from dsguard import sniff, storage, text
from dsguard.formats.recordio import census, frames, index, insightface
from dsguard.formats.recordio.frames import Data, FileBytes
from dsguard.formats.recordio.layout import RECORD, Labels, Payloads, Picked, Stretch, Tally
from dsguard.formats.recordio.surveying import survey
from dsguard.model.columns import Array, Blobs, Mask
from dsguard.model.finding import Finding
from dsguard.model.parts import SPAN_BYTES, Span
from dsguard.model.records import Batch, Content, Field, Role
from dsguard.payloads import image_record, labels, wire
from dsguard.storage import File

__all__ = ["interpret", "read", "survey"]

# A longer stretch holds a huge record or a long run of damage, and only its payloads are loaded.
_LOADED_WHOLE = 2 * SPAN_BYTES


def read(span: Span, quick: bool) -> Iterator[Batch]:
    where = span.where
    with storage.open_file(span.file) as file:
        if isinstance(where, Tally):
            records = sum(_read_stretch(file, stretch, quick=True).count for stretch in where.stretches)
            yield Batch(0, {}, findings=index.listing_findings(where.listing, where.listed, records))
        elif isinstance(where, Picked):
            yield _read_picked(file, where)
        else:
            yield _read_stretch(file, where, quick)


def bytes_of(file: File, stretch: Stretch, quick: bool) -> Data:
    size = stretch.stop - stretch.start
    if size > _LOADED_WHOLE or (quick and stretch.sparse):
        return FileBytes(file, stretch.start, stretch.stop)
    return file.array(stretch.start, size).data


def _read_stretch(file: File, stretch: Stretch, quick: bool) -> Batch:
    data = bytes_of(file, stretch, quick)
    found = census.take(data, stretch, ends_file=stretch.stop == file.size)
    payloads = _payloads(data, found, insightface.RANGE_BYTES if quick else frames.TOO_LONG)
    listed = None if stretch.entries is None else stretch.entries.keys_at(found.starts)
    keys = _keys(stretch.payloads, payloads, listed)
    counted = _counted(stretch.payloads, found, payloads, keys)
    findings = census.findings(found, stretch, counted, index.sibling(file.path, ".idx"))
    if not quick:
        findings += _uncut_magics(data, found, counted) + _strangers(stretch, found, payloads, counted)
    return Batch(
        int(counted.sum()),
        {} if quick else {RECORD: payloads[counted]},
        keys=None if keys is None else index.key_texts(keys[counted]),
        sizes=np.maximum(found.sizes[counted], 0),
        offsets=np.minimum(stretch.start + found.starts[counted], file.size),
        lost=found.lost[counted],
        findings=findings,
    )


def _payloads(data: Data, found: census.Census, most: int) -> Blobs:
    """At least the first `most` bytes of each."""
    starts, sizes = found.starts + frames.HEADER.size, found.sizes
    if isinstance(data, FileBytes):
        payloads = data.file.gather(data.start + starts, np.minimum(sizes, most))
    else:
        payloads = Blobs(np.frombuffer(data, np.uint8), starts, sizes)
    joined = Blobs.of(record.payload(data) for record in found.split.values())
    return wire.only(
        wire.replaced(payloads, np.searchsorted(found.starts, list(found.split)), joined), ~found.lost
    )


def _keys(kind: Payloads, payloads: Blobs, listed: Array | None) -> Array | None:
    """The index's keys, or without an index the ids in the headers. -1 stands for none."""
    if listed is not None or not kind.headed:
        return listed
    ids = image_record.unpack(payloads).headers["id"].astype(np.int64)
    return np.where((payloads.sizes >= image_record.HEADER.itemsize) & (ids >= 0), ids, -1)


def _counted(kind: Payloads, found: census.Census, payloads: Blobs, keys: Array | None) -> Mask:
    """Which records are samples, unlike InsightFace's header and identities."""
    if kind.first_identity is None or keys is None:
        return np.ones(len(payloads), bool)
    ranges = insightface.is_range(payloads, found.sizes)
    if keys.dtype == object or kind.first_identity == 1:
        return ~ranges
    return ~insightface.describes_images(kind.first_identity, keys, ranges | found.lost & (keys >= 0))


def _uncut_magics(data: Data, found: census.Census, counted: Mask) -> list[Finding]:
    if found.flawless or isinstance(data, FileBytes):
        return []
    magics = frames.aligned_magics(np.frombuffer(data, np.uint8))
    starts, sizes = found.starts[counted] + frames.HEADER.size, found.sizes[counted]
    holds_one = np.searchsorted(magics, starts + sizes - 3) > np.searchsorted(magics, starts)
    rows = np.flatnonzero(holds_one & ~np.isin(found.starts[counted], list(found.split)))
    message = (
        "its writer left a frame's magic in the payload, where MXNet's iterators may take it for a record"
    )
    return [Finding("container-corrupt", "warning", message, record=row) for row in rows.tolist()]


def _strangers(stretch: Stretch, found: census.Census, payloads: Blobs, counted: Mask) -> list[Finding]:
    if stretch.identities is None or stretch.entries is None:
        return []
    images = image_record.unpack(payloads[counted])
    expected = np.append(stretch.identities, np.nan)[stretch.entries.rows_at(found.starts[counted])]
    return insightface.strangers(images.first_labels, np.where(images.whole, expected, np.nan))


def _read_picked(file: File, picked: Picked) -> Batch:
    payloads = frames.payloads_at(file, picked.offsets, expected=picked.expected)
    keys = _keys(picked.payloads, payloads, picked.keys)
    lost = ~payloads.present
    return Batch(
        len(payloads),
        {RECORD: payloads},
        keys=None if keys is None else index.key_texts(keys),
        offsets=picked.offsets,
        lost=lost,
        findings=[
            Finding("container-corrupt", "error", "no whole record starts here", record=row, offset=offset)
            for row, offset in zip(np.flatnonzero(lost).tolist(), picked.offsets[lost].tolist(), strict=True)
        ],
    )


def interpret(span: Span, batch: Batch) -> Content:
    payloads = batch.stored.get(RECORD)
    if not isinstance(payloads, Blobs):
        return Content({})
    kind: Payloads = span.where.payloads
    name, role = ("image", Role.IMAGE) if kind.images else ("data", Role.BYTES)
    if not kind.headed:
        return Content({name: Field(role, payloads)})
    records = image_record.unpack(payloads)
    fields = {name: Field(role, records.bodies)}
    findings = [
        _headless(payloads, row, kind) for row in np.flatnonzero(payloads.present & ~records.whole).tolist()
    ]
    if kind.labels is Labels.DETECTION:
        fields["boxes"] = Field(Role.LABEL, records.labels, "float32")
        return Content(fields, [*findings, *image_record.detection_findings(records)])
    return Content(fields | _label_fields(records, kind), findings)


def _label_fields(records: image_record.ImageRecords, kind: Payloads) -> dict[str, Field]:
    if kind.labels is not Labels.IDENTITY:
        return labels.label_fields(records.labels, "float32", kind.label_width)
    fields = {"label": Field(Role.LABEL, records.first_labels)}
    vectors = records.labels.sizes > image_record.LABEL_BYTES
    if kind.label_width > 1 or vectors.any():
        fields["labels"] = Field(Role.LABEL, wire.only(records.labels, vectors), "float32", optional=True)
    return fields


def _headless(payloads: Blobs, row: int, kind: Payloads) -> Finding:
    payload = payloads.at(row)
    if len(payload) < image_record.HEADER.itemsize:
        fault = f"has {text.plural(len(payload), 'byte')}, too few for the 24-byte header"
    elif sniff.encoding_of(payload):
        fault = f"has no header: it {sniff.describe(payload, len(payload))}"
    else:
        fault = (
            f"its header claims {int.from_bytes(payload[:4], 'little'):,} labels in {len(payload):,} bytes"
        )
    return Finding("image-undecodable" if kind.images else "shape-mismatch", "error", fault, record=row)
