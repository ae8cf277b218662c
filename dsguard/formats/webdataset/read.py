"""Survey and read tar archives."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from dsguard import sniff, storage, text
from dsguard.formats import compression, meanings, sequential, tallies
from dsguard.formats.base import HEAD_BYTES, NotThisFormatError
from dsguard.formats.loose import Archived
from dsguard.formats.sequential import Picked, Source, Stretch
from dsguard.formats.webdataset import FORMAT, layout, payloads, strides, tree
from dsguard.formats.webdataset.audit import Audit
from dsguard.formats.webdataset.batches import batches, by_field
from dsguard.formats.webdataset.headers import BLOCK, MAGIC_AT, size_in
from dsguard.formats.webdataset.layout import Layout
from dsguard.formats.webdataset.members import Gap, Member, Walk, decoded, find_header
from dsguard.formats.webdataset.samples import Sample, samples
from dsguard.model.columns import MISSING, Blobs, Indices
from dsguard.model.finding import Finding, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, Part, Span
from dsguard.model.records import Batch, Content, Field, Role
from dsguard.storage import File

COUNT_FILES = ("sizes.json", "shardindex.json", "wids-meta.json", "_info.json", "info.json")
IMAGE = "image"

# torch.save writes no tar, whatever people call its files.
_CHECKPOINTS = (".pth.tar", ".pt.tar", ".ckpt.tar")
_NO_SAMPLES = "holds neither samples nor an image folder; unpack it to check it, or give --format webdataset"
_HAS_LINKS = "has links in place of images; unpack it and shard the folder"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class Where:
    stretch: Stretch
    layout: Layout
    stated: tuple[tallies.Tally, ...] = ()
    chosen: tree.Chosen | None = None
    picked: Picked | None = None


@dataclass(frozen=True)
class ArchivedSet(Archived):
    chosen: tree.Chosen


def survey(file: str, hints: Hints) -> list[Part]:
    with storage.open_file(file) as opened:
        start = opened.read(0, HEAD_BYTES)
        if file.endswith(_CHECKPOINTS) and start.startswith((b"PK", b"\x80")):
            return []
        if start.startswith(_ZSTANDARD):
            return [
                _unread(file, unchecked("is compressed with Zstandard; unpack it with `zstd -d` to check it"))
            ]
        whole = Stretch(_codec(opened, start))
        head = layout.head_of(_walk(opened, whole, layout.HEAD_KEPT))
        if hints.format == FORMAT.name:
            return [_sample_part(opened, whole, head, hints)]
        if _may_be_folder(head):
            contents = tree.Contents.of(_walk(opened, whole, 0))
            if contents.is_image_folder():
                return _folder_parts(opened, whole, contents)
        if layout.is_foreign(head):
            return [_unread(file, unchecked(_NO_SAMPLES))]
        return [_sample_part(opened, whole, head, hints)]


def _codec(file: File, start: bytes) -> str | None:
    """Raises NotThisFormatError unless a sound header comes early, or damage hides whether one does."""
    codec = None if size_in(start[:BLOCK]) is not None else compression.codec_of(start)
    source = Source(file, codec, small_reads=True)
    has_header = size_in(bytes(source.view(0, BLOCK))) is not None or find_header(source, 0, SPAN_BYTES)
    if not (has_header or source.fault or start[MAGIC_AT:].startswith(b"ustar")):
        raise NotThisFormatError
    return codec


def _walk(file: File, stretch: Stretch, keep: int | None) -> Walk:
    return Walk(Source(file, stretch.codec, small_reads=keep is not None), stretch, keep)


def _may_be_folder(head: list[Member | Gap]) -> bool:
    names = [found.name.removeprefix(b"./") for found in head if isinstance(found, Member)]
    nested = any(b"/" in name or (name.count(b".") > 1 and layout.is_image(name)) for name in names)
    return nested and not layout.has_recurring_fields(head)


def _unread(file: str, why: Finding) -> Part:
    return Part(FORMAT.name, file, records=0, batched=False, immovable=why.message, findings=(why,))


def _traits(whole: Stretch) -> dict[str, str]:
    return {"compressed-tar": f"is compressed with {whole.codec}"} if whole.codec else {}


def _sample_part(file: File, whole: Stretch, head: list[Member | Gap], hints: Hints) -> Part:
    found = layout.layout_of(file.path, head, hints)
    folder = os.path.dirname(file.path)
    beside = (
        *(os.path.join(folder, name) for name in COUNT_FILES),
        f"{file.path.removesuffix('.tar')}_stats.json",
    )
    where = Where(whole, found, tallies.stated(file.path, beside))
    part = Part(
        FORMAT.name,
        file.path,
        (Span(FORMAT.name, file.path, where, file.size),),
        signature="samples",
        inferred=f"samples of {text.some(sorted(map(decoded, found.usual)))}"
        if found.usual
        else "no samples",
        depends=beside,
        companions=tuple(tally.file for tally in where.stated),
        seekable=not whole.codec,
        traits=_traits(whole),
    )
    if not found.usual and not any(isinstance(entry, Gap) or entry.fault for entry in head):
        return replace(part, findings=(unchecked("begins with no member that belongs to a sample"),))
    return _cut(part, file, where) if sequential.is_worth_cutting(file, whole.codec, hints) else part


def _cut(part: Part, file: File, where: Where) -> Part:
    """Walk the headers to find where spans can start. The whole archive is audited on the way."""
    lots, findings, records = [], [], 0
    for batch in _batches(file, where, quick=True):
        if batch.offsets is not None and batch.count:
            lots.append((int(batch.offsets[0]), batch.count))
        findings += [
            replace(finding.shifted(records), key=batch.keys.text(finding.record))
            if batch.keys is not None and finding.record is not None
            else finding
            for finding in batch.findings
            if finding.rule in ("count-mismatch", "stray-file") or finding.cause == "key-returns"
        ]
        records += batch.count
    cuts = sequential.cuts(lots, file.size)
    if len(cuts) == 1:
        return part
    spans = (
        Span(FORMAT.name, file.path, Where(cut.stretch, where.layout), cut.nbytes, cut.records)
        for cut in cuts
    )
    return replace(part, spans=tuple(spans), records=records, findings=tuple(findings))


def _folder_parts(file: File, whole: Stretch, contents: tree.Contents) -> list[Part]:
    sets = list(contents.sets(os.path.basename(file.path).partition(".")[0]))
    parts: list[Part] = []
    for found, chosen in sets:
        name = (found.folder or ".") + ("" if found.batched else " (passed over)")
        names = Blobs.of_text(contents.images[member] for member in found.members)
        # The first part takes what concerns the whole archive.
        others, damage = (None, []) if parts else (Blobs.of_text(contents.others), contents.findings)
        part = Part(
            FORMAT.name,
            file.path,
            tuple(_folder_spans(file, whole, chosen)),
            records=len(chosen.offsets),
            name=name if len(sets) > 1 else "",
            split=found.split,
            signature=f"images of {found.classes}",
            inferred=found.inferred,
            classes=found.classes,
            batched=found.batched,
            seekable=not whole.codec,
            ordered=False,
            immovable=_HAS_LINKS if contents.links else found.immovable,
            traits=_traits(whole) | found.traits,
            findings=(*damage, *found.findings),
            layout=ArchivedSet(found.folder, names, chosen, others=others),
        )
        parts.append(part)
    return parts


def _folder_spans(file: File, whole: Stretch, chosen: tree.Chosen) -> Iterator[Span]:
    found = Layout(frozenset([b"jpg"] if chosen.labels is None else [b"jpg", b"cls"]))
    if whole.codec:
        yield Span(FORMAT.name, file.path, Where(whole, found, chosen=chosen), file.size, len(chosen.offsets))
        return
    for cut in sequential.cuts(((offset, 1) for offset in chosen.offsets.tolist()), file.size):
        own = chosen.between(cut.stretch.start, cut.stretch.stop)
        where = Where(Stretch(None, int(own.offsets[0])), found, chosen=own)
        yield Span(FORMAT.name, file.path, where, int(own.offsets[-1] - own.offsets[0]) + BLOCK, cut.records)


def pick(part: Part, records: Indices, offsets: Indices) -> Span:
    picked, chosen = Picked.of(records, offsets), part.layout and part.layout.chosen[records]
    return picked.span(part, Where(Stretch(), part.spans[0].where.layout, chosen=chosen, picked=picked))


def read(span: Span, quick: bool) -> Iterator[Batch]:
    where: Where = span.where
    with storage.open_file(span.file) as file:
        if where.picked is None:
            yield from _batches(file, where, quick=quick)
            return
        labels = iter(where.chosen.label_list() if where.chosen else ())
        for lot, windows in where.picked.lots(file):
            if where.layout.is_fine_grained and (
                batch := strides.picked_batch(windows, lot.starts, where.layout.usual, quick=quick)
            ):
                yield batch
                continue
            walks = (Walk(*place, 0 if quick else None) for place in lot.places(file, windows))
            found = (_first_sample(walk, where, next(labels, None)) for walk in walks)
            yield from batches(filter(None, found), quick=quick, scattered=True)


def _first_sample(walk: Walk, where: Where, label: int | None) -> Sample | None:
    """The walk of the whole archive has judged any damage that follows."""
    members = takewhile(lambda found: isinstance(found, Member), walk)
    if where.chosen is None:
        found = samples(members, where.layout.usual, id)
        return next((sample for sample in found if isinstance(sample, Sample)), None)
    return next((tree.sample_of(member, label) for member in members if isinstance(member, Member)), None)


def _batches(file: File, where: Where, *, quick: bool) -> Iterator[Batch]:
    walk = _walk(file, where.stretch, 0 if quick else None)
    if where.chosen is not None:
        return batches(tree.samples(walk, where.chosen), quick=quick)
    audit = Audit(where.stated)
    if where.layout.is_fine_grained and not where.stretch.codec:
        found = strides.strided_batches(file, where.stretch, where.layout.usual, audit.stray, quick=quick)
    else:
        found = batches(samples(walk, where.layout.usual, audit.stray), quick=quick)
    return audit.over(found) if where.stretch.is_whole else found


def interpret(span: Span, batch: Batch) -> Content:
    if not batch.stored:
        return Content({})
    found: Layout = span.where.layout
    columns = {decoded(name): column for name, column in by_field(batch.stored).items()}
    label = found.label or next(
        (name for name in ("cls", "label.npy", "labels.npy") if name in columns), None
    )
    fields: dict[str, Field] = {}
    findings: list[Finding] = []
    for name, column in columns.items():
        if not found.only or name in found.only or name == label:
            spelled = name.encode("utf-8", "surrogateescape")
            usual, is_regular = found.kinds.get(spelled), spelled in found.regular
            made, faults = payloads.decode(name, column, usual, is_label=name == label, is_regular=is_regular)
            fields |= made
            findings += faults
    if sum(b"." not in name and layout.is_image(name) for name in found.usual) == 1:
        fields = _one_image(fields)
    return Content(meanings.in_order(fields, label), findings)


def _one_image(fields: dict[str, Field]) -> dict[str, Field]:
    """Join `jpg`, `png` and so on, as loaders do with "jpg;png", since a sample has just one of them."""
    names = [name for name, field in fields.items() if field.role is Role.IMAGE and "." not in name]
    if not names or IMAGE in fields:
        return fields
    first = fields[names[0]].column
    assert isinstance(first, Blobs)
    joined = Blobs(first.buffer, first.starts.copy(), np.full_like(first.sizes, MISSING))
    claimed = np.zeros(len(first), np.uint8)
    rest = dict(fields)
    for name in names:
        column = fields[name].column
        assert isinstance(column, Blobs)
        moved = column.present & ~joined.present
        joined.starts[moved], joined.sizes[moved] = column.starts[moved], column.sizes[moved]
        claimed[moved] = sniff.encoding_named(f".{name}")
        column.sizes[moved] = MISSING
        if not column.present.any():
            del rest[name]
    return {IMAGE: Field(Role.IMAGE, joined, claimed=claimed), **rest}
