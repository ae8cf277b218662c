"""Describe a .rec file from a sample of its records and its side files, and cut it into stretches."""

import os
from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np

from dsguard import sniff, storage
from dsguard.formats.base import HEAD_BYTES, NotThisFormatError
from dsguard.formats.recordio import MAGIC, NAME, frames, index, insightface
from dsguard.formats.recordio.frames import FileBytes
from dsguard.formats.recordio.layout import Entries, Labels, Layout, Payloads, Stretch, Tally
from dsguard.model.columns import Array, Blobs
from dsguard.model.finding import Finding
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Part, Span
from dsguard.payloads import image_record, labels
from dsguard.storage import File

_SAMPLED_PLACES, _SAMPLED_RECORDS, _SAMPLED_BYTES = 4, 16, 1 << 16
_SMALLEST_SPAN = SPAN_BYTES // 16
# From this size on, a read per frame header costs less than reading the payloads too.
_LARGE_RECORD = 1 << 14
_SEARCHED_FOR_FIRST_RECORD = 1 << 26


def survey(file: str, hints: Hints) -> list[Part]:
    index_path, listing = index.sibling(file, ".idx"), index.sibling(file, ".lst")
    property_path = os.path.join(os.path.dirname(file), insightface.PROPERTY)
    side_files = tuple(path for path in (index_path, listing, property_path) if path != file)
    present = tuple(path for path in side_files if storage.store(path).kind(path) == "file")
    loaded = index.load(index_path) if index_path in present else None
    entries = loaded.entries if loaded and len(loaded.entries) else None
    face_property = _head(property_path) if property_path in present else None
    with storage.open_file(file) as opened:
        _require_frames(opened)
        sample, usual_bytes = _sample(opened)
        payloads = _infer(sample)
        starts = _cut(opened, entries, min(max(usual_bytes * SPAN_RECORDS, _SMALLEST_SPAN), SPAN_BYTES))
        faces = None
        if payloads.images and payloads.labels is Labels.NUMBERS:
            faces = insightface.recognise(opened, entries, _last_start(opened, usual_bytes), face_property)
    if faces:
        payloads = replace(payloads, labels=Labels.IDENTITY, first_identity=faces.first_identity)
    sparse = usual_bytes >= _LARGE_RECORD and not storage.is_url(file)
    expected = min(int(sample.sizes.max(initial=0)) * 9 // 8, 2 * usual_bytes) * (usual_bytes < _LARGE_RECORD)
    whole = Stretch(payloads, 0, opened.size, sparse, entries, faces.identities if faces else None)
    stretches = _stretches(whole, starts)
    findings = [*(loaded.findings if loaded else ()), *(faces.findings if faces else _key_notes(entries))]
    side_spans: tuple[Span, ...] = ()
    if listing in present and entries is not None:
        findings += index.listing_findings(listing, index.count_listed(listing), len(entries))
    elif listing in present:
        tally = Tally(listing, index.count_listed(listing), stretches)
        side_spans = (Span(NAME, file, tally, opened.size),)
    part = Part(
        NAME,
        file,
        tuple(Span(NAME, file, stretch, stretch.stop - stretch.start) for stretch in stretches),
        side_spans,
        signature=f"{payloads.images}, {payloads.headed}" if len(sample) else None,
        inferred=_in_words(payloads) + (", with an index" if loaded else ""),
        depends=side_files,
        companions=present,
        seekable=True,
        indexed=loaded is not None,
        traits={} if payloads.headed or not len(sample) else _NO_HEADERS,
        findings=tuple(findings),
        layout=Layout(payloads, usual_bytes, expected, stretches, face_property if faces else None),
    )
    return [part]


_NO_HEADERS = {"not-image-records": "holds payloads without MXNet's image header"}


def _head(path: str) -> bytes:
    with storage.open_file(path) as file:
        return file.read(0, HEAD_BYTES)


def _require_frames(file: File) -> None:
    """A file whose start is damaged still counts, if sound records follow."""
    head = file.read(0, HEAD_BYTES)
    if head.startswith(MAGIC):
        return
    data = FileBytes(file, 0, min(file.size, _SEARCHED_FOR_FIRST_RECORD))
    if frames.next_start(data, 0, trust_aligned=False) == len(data):
        raise NotThisFormatError


def _sample(file: File) -> tuple[Blobs, int]:
    """The beginnings of payloads from a few places in the file, and the usual size of a record."""
    sizes: dict[int, int] = {}
    whole = FileBytes(file, 0, file.size)
    for place in range(_SAMPLED_PLACES):
        start = place and frames.next_start(whole, file.size * place // _SAMPLED_PLACES, trust_aligned=False)
        walk = frames.walk(FileBytes(file, start, file.size), _SAMPLED_RECORDS)
        sizes |= {start + at: size for at, size in zip(walk.starts, walk.sizes, strict=True)}
    sample = frames.payloads_at(file, np.array(list(sizes), np.int64), _SAMPLED_BYTES)
    return sample, frames.HEADER.size + sum(sizes.values()) // max(len(sizes), 1)


def _infer(sample: Blobs) -> Payloads:
    sample = sample[~insightface.is_range(sample, sample.sizes)] or sample
    records = image_record.unpack(sample)
    images = 10 * np.count_nonzero(sniff.encodings_of(records.bodies)) > len(sample)
    plausible = records.whole & (records.headers["id"] < 2**40) & (records.headers["id2"] == 0)
    if not images and 2 * np.count_nonzero(plausible) <= len(sample):
        return Payloads(bool(2 * np.count_nonzero(sniff.encodings_of(sample)) > len(sample)), Labels.NONE)
    objects = [image_record.detection_objects(label) for _, label in records.label_vectors()]
    if 2 * sum(found is not None and len(found) > 0 for found in objects) >= len(objects):
        return Payloads(bool(images), Labels.DETECTION)
    return Payloads(bool(images), Labels.NUMBERS, labels.usual_width(records.labels, "float32"))


def _in_words(payloads: Payloads) -> str:
    bodies = "images" if payloads.images else "opaque payloads"
    labels = "a label" if payloads.label_width == 1 else f"{payloads.label_width} labels"
    return {
        Labels.NONE: f"{bodies} without headers",
        Labels.NUMBERS: f"{bodies} with {labels} each",
        Labels.DETECTION: f"{bodies} with detection labels",
        Labels.IDENTITY: "InsightFace images",
    }[payloads.labels]


def _last_start(file: File, usual_bytes: int) -> int:
    start = max(file.size - min(4 * usual_bytes, SPAN_BYTES), 0) & -4
    starts = frames.walk(file.array(start, file.size).data).starts
    return start + starts[-1] if starts else 0


def _cut(file: File, entries: Entries | None, step: int) -> list[int]:
    """Record starts about `step` apart."""
    data, starts = FileBytes(file, 0, file.size), [0]
    while (at := starts[-1] + step) < file.size:
        if entries is not None:
            ahead = int(entries.offsets.take(np.searchsorted(entries.offsets, at), mode="clip"))
            at = ahead if at < ahead < at + step // 4 else at
        if (start := frames.next_start(data, at, trust_aligned=False)) == file.size:
            break
        starts.append(start)
    return starts


def _stretches(whole: Stretch, starts: list[int]) -> tuple[Stretch, ...]:
    bounds = zip(starts, [*starts[1:], whole.stop], strict=True)
    stretches = [replace(whole, start=start, stop=stop) for start, stop in bounds]
    if (entries := whole.entries) is None:
        return tuple(stretches)
    firsts = np.searchsorted(entries.offsets, starts).tolist()
    return tuple(
        replace(
            stretch,
            entries=Entries(_narrow(entries.keys[rows]), _narrow(entries.offsets[rows] - stretch.start)),
            identities=None if whole.identities is None else whole.identities[rows],
        )
        for stretch, rows in zip(stretches, starmap(slice, pairwise([*firsts, None])), strict=True)
    )


def _narrow(numbers: Array) -> Array:
    """Spans wait in the parent's memory, with an entry for every record."""
    fits = numbers.dtype != object and np.abs(numbers).max(initial=0) < 2**31
    return numbers.astype(np.int32) if fits else numbers


def _key_notes(entries: Entries | None) -> list[Finding]:
    if (
        entries is None
        or not entries.numbered
        or (entries.keys.min(), entries.keys.max()) != (1, len(entries))
    ):
        return []
    message = "the keys start at 1, which suits MXNet; InsightFace's loaders read key 0 first (`KeyError: 0`)"
    return [Finding("index-mismatch", "note", message)]
