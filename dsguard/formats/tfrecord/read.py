"""Survey and read TFRecord files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dsguard import storage, text
from dsguard.formats import compression, meanings, sequential, tallies
from dsguard.formats.base import HEAD_BYTES, NotThisFormatError
from dsguard.formats.sequential import Picked, Source, Stretch
from dsguard.formats.tfrecord import FORMAT, features, index, walk
from dsguard.formats.tfrecord.features import Layout
from dsguard.formats.tfrecord.frames import HEADER, length_in
from dsguard.model.columns import Blobs, Indices
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, Part, Span
from dsguard.model.records import Batch, Content
from dsguard.storage import File

FEWEST_HEAD_RECORDS = 8


@dataclass(frozen=True)
class Where:
    stretch: Stretch
    layout: Layout
    stated: tuple[tallies.Tally, ...] = ()
    index: str | None = None
    picked: Picked | None = None


def survey(file: str, hints: Hints) -> list[Part]:
    if ".tfevents." in os.path.basename(file):
        # TensorBoard's logs have the same framing.
        raise NotThisFormatError
    with storage.open_file(file) as opened:
        whole = Stretch(_codec(opened))
        layout = features.layout_of(file, _head(opened, whole), hints)
        described = os.path.join(os.path.dirname(file), "dataset_info.json")
        where = Where(
            whole, layout, tallies.stated(file, [described]), None if whole.codec else index.find(file)
        )
        part = Part(
            FORMAT.name,
            file,
            (Span(FORMAT.name, file, where, opened.size),),
            signature="records",
            inferred=_inferred(layout, whole),
            depends=(described, *index.candidates(file)),
            companions=(*(tally.file for tally in where.stated), *filter(None, [where.index])),
            seekable=not whole.codec,
            indexed=where.index is not None,
            traits={"compressed-tfrecord": f"is compressed with {whole.codec}"} if whole.codec else {},
            findings=tuple(_misnamed(file, whole.codec)),
        )
        is_cut = sequential.is_worth_cutting(opened, whole.codec, hints)
        return [_cut(part, opened, where) if is_cut else part]


def _codec(file: File) -> str | None:
    """Raises NotThisFormatError unless a sound header comes early, or damage hides whether one does."""
    start = file.read(0, HEAD_BYTES)
    if length_in(start[:HEADER]) is not None:
        return None
    codec = compression.codec_of(start)
    if codec and FORMAT.recognises(start):
        return codec
    # A damaged length may well look like zlib's two bytes of header, unlike the other codecs' magic.
    for guess in (None, codec) if codec == "zlib" else (codec,):
        source = Source(file, guess, small_reads=True)
        if walk.find_header(source, 0, SPAN_BYTES) is not None or source.fault:
            return guess
    raise NotThisFormatError


def _head(file: File, whole: Stretch) -> Blobs:
    payloads: list[bytes | memoryview] = []
    for count, record in enumerate(
        walk.records(Source(file, whole.codec, small_reads=True), whole, quick=False)
    ):
        if record.fault is None:
            payloads.append(record.payload)
        reach = sequential.DATA_READ if count >= FEWEST_HEAD_RECORDS else SPAN_BYTES
        if count >= meanings.HEAD_RECORDS or record.offset + record.size > reach:
            break
    return Blobs.of(payloads)


def _inferred(layout: Layout, whole: Stretch) -> str:
    held = f"tf.Example of {text.some(list(layout.features))}" if layout.are_examples else "plain records"
    return f"{held}, compressed with {whole.codec}" if whole.codec else held


def _misnamed(file: str, codec: str | None) -> Iterator[Finding]:
    """TensorFlow must be told the compression, and people go by the name."""
    if codec in ("bzip2", "xz"):
        message = f"is compressed with {codec}, which TensorFlow cannot read; unpack it"
    elif codec and not file.lower().endswith((".gz", ".gzip", ".z", ".zz", ".zlib")):
        message = (
            f"is {codec} data under a plain name: read it with compression_type='{codec.upper()}', "
            "or TensorFlow stops with `corrupted record at 0`"
        )
    elif not codec and file.lower().endswith(".gz"):
        message = "is not compressed, in spite of its name: read it without compression_type"
    else:
        return
    yield Finding("container-corrupt", "warning", message, cause="compression-name")


def _cut(part: Part, file: File, where: Where) -> Part:
    """Walk the headers to find where spans can start. The whole file is audited on the way."""
    lots, findings = [], list(part.findings)
    for batch in _batches(file, where, quick=True):
        if batch.offsets is None:
            findings += batch.findings
        else:
            lots.append((int(batch.offsets[0]), batch.count))
    cuts = sequential.cuts(lots, file.size)
    if len(cuts) == 1:
        return part
    spans = (
        Span(FORMAT.name, file.path, Where(cut.stretch, where.layout), cut.nbytes, cut.records)
        for cut in cuts
    )
    return replace(
        part, spans=tuple(spans), records=sum(cut.records for cut in cuts), findings=tuple(findings)
    )


def pick(part: Part, records: Indices, offsets: Indices) -> Span:
    picked = Picked.of(records, offsets)
    return picked.span(part, Where(Stretch(), part.spans[0].where.layout, picked=picked))


def read(span: Span, quick: bool) -> Iterator[Batch]:
    where: Where = span.where
    with storage.open_file(span.file) as file:
        if where.picked is None:
            yield from _batches(file, where, quick=quick)
        else:
            yield from walk.picked_batches(file, where.picked, quick=quick)


def _batches(file: File, where: Where, *, quick: bool) -> Iterator[Batch]:
    source = Source(file, where.stretch.codec, small_reads=quick)
    records, places = 0, [np.empty((2, 0), np.int64)]
    for batch in walk.batches(source, where.stretch, quick=quick):
        records += batch.count
        if where.index and batch.offsets is not None and batch.sizes is not None:
            places.append(np.stack([batch.offsets, batch.sizes]))
        yield batch
    gave_up = source.fault is not None and source.fault.rule == UNCHECKED
    findings = [] if gave_up else tallies.mismatches(where.stated, records)
    if where.index:
        findings += index.mismatches(where.index, *np.hstack(places))
    if findings:
        yield Batch(0, {}, findings=findings)


def interpret(span: Span, batch: Batch) -> Content:
    payloads = batch.stored.get(walk.COLUMN)
    if not isinstance(payloads, Blobs) or batch.lost is None:
        return Content({})
    return features.content(payloads, batch.lost, span.where.layout)
