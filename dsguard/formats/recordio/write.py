"""Write .rec shards, each with an .idx whose keys count from 0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dsguard import pulse
from dsguard.errors import RefusedError
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.labelled import ELSEWHERE, Labelled, labelled, reordered, uncast
from dsguard.formats.recordio import NAME, frames, index, insightface
from dsguard.formats.recordio.layout import RECORD, Labels, Layout
from dsguard.model.columns import Blobs, Columns, as_blobs
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, PixelOrder, Role
from dsguard.payloads import image_record, wire

_RGB = PixelOrder(channels_first=False)
# Frames are built this many bytes at a time, which stay in the processor's cache until they are written.
_FRAMED_AT_ONCE = 1 << 20


class _Shards(Target):
    format = NAME
    suffix = ".rec"


def _write(path: str, lots: Iterator[Blobs]) -> None:
    with open(path, "wb") as rec, open(index.sibling(path, ".idx"), "wb") as idx:
        written = 0
        for payloads in lots:
            if payloads.sizes.max(initial=0) >= frames.TOO_LONG:
                raise RefusedError(f"a RecordIO record must be smaller than 512 MiB; {ELSEWHERE}")
            offsets = [np.empty(0, np.int64)]
            for rows in wire.lots(payloads.sizes, _FRAMED_AT_ONCE):
                framed = frames.framed(payloads[rows])
                offsets.append(rec.tell() + framed.starts)
                rec.write(framed.buffer.data)
                pulse.beat()
            idx.write(index.lines(np.arange(written, written + len(payloads)), np.concatenate(offsets)))
            written += len(payloads)


def _payloads(columns: Columns) -> Blobs:
    payloads = columns[RECORD]
    assert isinstance(payloads, Blobs)
    return payloads


class _Unconverted(_Shards):
    def unnumbered(self, columns: Columns) -> Columns:
        payloads = _payloads(columns)
        skipped = image_record.HEADER.itemsize * (payloads.sizes > image_record.HEADER.itemsize)
        return {RECORD: Blobs(payloads.buffer, payloads.starts + skipped, payloads.sizes - skipped)}


class Copies(_Unconverted):
    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        _write(path, (_payloads(block.columns) for block in blocks))


@dataclass
class Faces(_Unconverted):
    face_property: bytes | None
    notes = (
        "InsightFace's identity ranges cannot stay true in shards, so these have no identity records; "
        "its loaders take each image's own label.",
    )

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        _write(path, self._lots(slot, blocks))

    def _lots(self, slot: Slot, blocks: Iterator[Block]) -> Iterator[Blobs]:
        for place, block in enumerate(block for block in blocks if block.count):
            payloads = _payloads(block.columns)
            # The loaders take key 0 for a header if it has a vector of labels, so then it has to be one.
            if not place and image_record.unpack(payloads[:1]).headers["flag"][0]:
                if slot.records >= insightface.EXACT_IN_FLOAT32:
                    raise RefusedError("InsightFace's header cannot count 2^24 images; use --max-records 1e7")
                yield insightface.header_record(slot.records)
            yield payloads

    def listings(self, shards: Sequence[tuple[str, int]]) -> dict[str, bytes]:
        return {} if self.face_property is None else {insightface.PROPERTY: self.face_property}


@dataclass
class Converted(_Shards):
    source: Labelled
    # Set where the inputs are raw pixels, which become PNG.
    order: PixelOrder | None

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        _write(path, self._lots(slot.first, blocks))

    def _lots(self, first: int, blocks: Iterator[Block]) -> Iterator[Blobs]:
        for block in blocks:
            inputs, labels = self.source.inputs(block), self._labels(block)
            ids = np.arange(first, first + block.count)
            for rows in wire.lots(inputs.sizes, 4 * _FRAMED_AT_ONCE):
                yield image_record.pack(ids[rows], labels[rows], self._bodies(inputs[rows]))
            first += block.count

    def _labels(self, block: Block) -> Blobs:
        if (label := self.source.label) is None:
            return as_blobs(np.zeros(block.count, "<f4"))
        values = self.source.values(label, block)
        if not values.sizes.all():
            raise RefusedError(f"some records' {label.name} is empty, which would read as 0; {ELSEWHERE}")
        return self.source.cast(label, values, "float32")

    def _bodies(self, inputs: Blobs) -> Blobs:
        if self.order is None:
            return inputs
        from dsguard.images import pixels

        images = inputs.copy().buffer.reshape(len(inputs), *(*(self.source.main.shape or ()), 1)[:3])
        return Blobs.of(pixels.encode(image, "PNG") for image in reordered(images, self.order, _RGB))

    def recover(self, span: Span, batch: Batch) -> Columns:
        records = image_record.unpack(_payloads(batch.stored))
        inputs, label = records.bodies, self.source.label
        if self.order is not None:
            from dsguard.images import pixels

            images = (reordered(pixels.decode(body)[None], _RGB, self.order) for body in inputs)
            inputs = Blobs.of(image.tobytes() for image in images)
        return self.source.columns(inputs, uncast(label, records.labels, "float32") if label else None)


def copier(parts: Sequence[Part]) -> Target:
    layouts: list[Layout] = [part.layout for part in parts if part.layout]
    faces = [layout for layout in layouts if layout.payloads.labels is Labels.IDENTITY]
    return Faces(faces[0].face_property) if faces else Copies()


def converter(schema: Schema) -> Target:
    source = labelled(schema, "a RecordIO image record", texts=False)
    main, order = source.main, source.image_order
    if main.role not in (Role.ARRAY, Role.LABEL):
        return Converted(source, None)
    shape = (*(main.shape or ()), 1)
    if (
        main.dtype != np.uint8
        or order is None
        or not all(shape)
        or shape[0 if order.channels_first else 2] > 4
    ):
        raise RefusedError(
            f"{main.name} holds {main.dtype} arrays, and RecordIO's loaders read only images of one size "
            f"with 1 to 4 channels of uint8; {ELSEWHERE}"
        )
    target = Converted(source, order)
    target.notes = (f"The raw pixels of {main.name} are stored as lossless PNG.",)
    return target
