"""Caffe's Datum: an encoded image, or raw bytes or floats in C x H x W order, with one integer label."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from dsguard import sniff
from dsguard.model.columns import Array, Blobs, Indices, Mask
from dsguard.model.finding import Finding
from dsguard.model.records import Content, Field, PixelOrder, Role
from dsguard.payloads import wire

PIXELS = PixelOrder(channels_first=True, bgr=True)
DIMENSION_TAGS = (0x08, 0x10, 0x18)
DATA_TAG, LABEL_TAG, FLOATS_TAG, ENCODED_TAG = 0x22, 0x28, 0x32, 0x38
IMAGE, RAW, FLOATS, LABEL, REST = "image", "data", "float_data", "label", "other_fields"


@dataclass(frozen=True)
class Datums:
    shapes: Indices
    data: Blobs
    labels: Array
    labelled: Mask
    floats: Blobs
    encoded: Mask
    # What follows the fields that Caffe knows.
    rest: Blobs
    parsed: Mask

    @cached_property
    def elements(self) -> Array:
        """How many the shape calls for, or NaN if it has none. Reducing so short an axis would be slow."""
        channels, height, width = self.shapes.T
        has_shape = (channels > 0) & (height > 0) & (width > 0)
        return np.where(has_shape, channels.astype(np.float64) * height * width, np.nan)

    @property
    def plausible(self) -> Mask:
        """Every field is optional, so parsing alone proves little."""
        described = self.encoded & self.data.present | (self.elements > 0)
        mask: Mask = self.parsed & (described | (self.floats.sizes > 0))
        if (doubtful := self.parsed & ~mask).any():
            mask[doubtful] = sniff.encodings_of(self.data[doubtful]) > 0
        return mask

    def holding(self) -> dict[str, Mask]:
        """The records that have each field."""
        plausible = self.plausible
        floats = ~self.encoded & (self.data.sizes <= 0) & (self.floats.sizes > 0)
        return {
            IMAGE: plausible & self.encoded,
            RAW: plausible & ~self.encoded & ~floats,
            FLOATS: plausible & (self.floats.sizes > 0),
            LABEL: plausible & self.labelled,
            REST: plausible & (self.rest.sizes > 0),
        }


class _Cursor:
    """A place in each of many messages, for reading fields that come in the order of their numbers."""

    def __init__(self, values: Blobs) -> None:
        self.buffer = values.buffer
        self.at, self.ends = values.starts, values.starts + np.maximum(values.sizes, 0)

    def dimensions(self) -> Indices:
        """A line for each message. Most databases have one shape, which is then parsed once."""
        heads = wire.numbers_at(self.buffer, self.at, "<u8")
        if len(heads) > 1 and (heads == heads[0]).all() and (self.ends - self.at >= 8).all():
            first = _Cursor(Blobs(self.buffer, self.at[:1], np.array([8])))
            shape = first.dimensions()
            if (taken := first.at[0] - self.at[0]) < 8:
                self.at = self.at + taken
                return np.broadcast_to(shape, (len(heads), 3))
        return np.column_stack([self.number(tag)[0].astype(np.int32) for tag in DIMENSION_TAGS]).astype(
            np.int64
        )

    def number(self, tag: int) -> tuple[Indices, Mask]:
        there = (wire.numbers_at(self.buffer, self.at, "u1") == tag) & (self.at < self.ends)
        if not there.any():
            return np.zeros(len(there), np.int64), there
        numbers, after = wire.varints_at(self.buffer, self.at + 1, there)
        self.at = np.where(there, after, self.at)
        return numbers, there

    def blobs(self, tag: int) -> Blobs:
        sizes, there = self.number(tag)
        fits = (sizes >= 0) & (sizes <= self.ends - self.at)
        blobs = wire.only(Blobs(self.buffer, self.at, sizes), there & fits)
        self.at = np.where(fits | ~there, self.at + sizes, self.ends + 1)
        return blobs


def _in_order(values: Blobs) -> Datums:
    cursor = _Cursor(values)
    shapes = cursor.dimensions()
    data = cursor.blobs(DATA_TAG)
    labels, labelled = cursor.number(LABEL_TAG)
    floats = cursor.blobs(FLOATS_TAG)
    encoded = cursor.number(ENCODED_TAG)[0] != 0
    parsed = values.present & (cursor.at <= cursor.ends) & (np.maximum(floats.sizes, 0) % 4 == 0)
    rest = wire.only(Blobs(values.buffer, cursor.at, cursor.ends - cursor.at), parsed)
    return Datums(shapes, data, labels.astype(np.int32), labelled, floats, encoded, rest, parsed)


def parse(values: Blobs) -> Datums:
    """Usual Datums are read all at once. The protobuf library first rewrites the others in the usual way."""
    datums = _in_order(values)
    unusual = np.flatnonzero(datums.rest.sizes > 0)
    if not len(unusual):
        return datums
    return _in_order(wire.replaced(values, unusual, Blobs.of(map(_rewritten, values[unusual]))))


def _rewritten(value: memoryview) -> bytes | None:
    from google.protobuf.message import DecodeError

    try:
        return bytes(_message().FromString(value).SerializeToString())
    except DecodeError:
        return None


@cache
def _message() -> Any:
    from dsguard.payloads.messages import message_classes

    dimensions = ["int32 channels 1", "int32 height 2", "int32 width 3"]
    others = ["bytes data 4", "int32 label 5", "packed float float_data 6", "bool encoded 7"]
    return message_classes({"Datum": dimensions + others})["Datum"]


def usual_fields(sample: Blobs) -> tuple[str, ...]:
    """The fields that a good part of these values have; none if they are no Datums."""
    holding = parse(sample).holding()
    datums = np.count_nonzero(holding[IMAGE] | holding[RAW] | holding[FLOATS])
    if 4 * datums < len(sample):
        return ()
    return tuple(name for name, rows in holding.items() if rows.any() and 3 * rows.sum() >= datums)


def content(values: Blobs, usual: tuple[str, ...]) -> Content:
    datums = parse(values)
    holding = datums.holding()
    sized = {RAW: datums.data.sizes == datums.elements, FLOATS: datums.floats.sizes == 4 * datums.elements}
    names = [*usual, *(name for name, rows in holding.items() if name not in usual and rows.any())]
    floats_alone = holding[FLOATS] & ~holding[IMAGE] & ~holding[RAW]
    findings = [
        *_junk(values, values.present & ~(holding[IMAGE] | holding[RAW] | holding[FLOATS])),
        *_wrong_sizes(datums, datums.data, holding[RAW] & ~sized[RAW], 1),
        *_wrong_sizes(datums, datums.floats, floats_alone & ~sized[FLOATS], 4),
    ]
    return Content({name: _field(name, datums, holding, sized) for name in names}, findings)


def _field(name: str, datums: Datums, holding: dict[str, Mask], sized: dict[str, Mask]) -> Field:
    if name == LABEL:
        return Field(Role.LABEL, datums.labels, optional=True)
    if name == REST:
        return Field(Role.BYTES, wire.only(datums.rest, holding[REST]), optional=True)
    if name == IMAGE:
        images = Blobs(datums.data.buffer, datums.data.starts, np.maximum(datums.data.sizes, 0))
        return Field(Role.IMAGE, wire.only(images, holding[IMAGE]))
    kept = holding[name] & sized[name]
    shapes = datums.shapes if kept.all() else datums.shapes * kept[:, None]
    if name == RAW:
        return Field(Role.ARRAY, wire.only(datums.data, kept), "uint8", shapes, PIXELS)
    # Floats beside an image are a vector of targets, which some forks of Caffe read.
    beside = holding[FLOATS] & (holding[IMAGE] | holding[RAW])
    vectors = np.column_stack([datums.floats.sizes // 4, np.ones((len(kept), 2), np.int64)])
    shapes = np.where(beside[:, None], vectors, shapes)
    return Field(Role.ARRAY, wire.only(datums.floats, kept | beside), "float32", shapes)


def _junk(values: Blobs, rows: Mask) -> Iterator[Finding]:
    for row in np.flatnonzero(rows).tolist():
        value = values.at(row)
        message = f"is no whole Caffe Datum: it {sniff.describe(value, len(value))}"
        yield Finding("image-undecodable", "error", message, record=row)


def _wrong_sizes(datums: Datums, payloads: Blobs, rows: Mask, itemsize: int) -> Iterator[Finding]:
    for row in np.flatnonzero(rows).tolist():
        channels, height, width = datums.shapes[row].tolist()
        payload = payloads.at(row)
        message = (
            f"a Datum of {channels} x {height} x {width} needs {channels * height * width:,} "
            f"{'bytes' if itemsize == 1 else 'floats'}, and has {len(payload) // itemsize:,}"
        )
        if encoding := sniff.encoding_of(payload):
            message = f"the Datum holds a {sniff.ENCODINGS[encoding]} file, but `encoded` is not set"
        yield Finding("shape-mismatch", "error", message, record=row)


def build(payloads: Blobs, field: str, shape: tuple[int, ...], labels: Array | None) -> Blobs:
    """Datums that hold the payloads as IMAGE, or as RAW or FLOATS of one shape."""
    tagged = (wire.tagged_varints(tag, np.array([n])) for tag, n in zip(DIMENSION_TAGS, shape, strict=False))
    dimensions = b"".join(blobs.at(0) for blobs in tagged)
    label = b"" if labels is None else wire.tagged_varints(LABEL_TAG, labels.astype(np.int64))
    if field == FLOATS:
        return wire.joined(dimensions, label, wire.tagged_varints(FLOATS_TAG, payloads.sizes), payloads)
    encoded = bytes([ENCODED_TAG, field == IMAGE])
    return wire.joined(dimensions, wire.tagged_varints(DATA_TAG, payloads.sizes), payloads, label, encoded)
