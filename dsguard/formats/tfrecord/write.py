"""Write TFRecord shards."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dsguard import pulse, sniff
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.carried import Carried, carried, unique
from dsguard.formats.tfrecord import FORMAT
from dsguard.formats.tfrecord.features import ENCODED
from dsguard.formats.tfrecord.frames import OVERHEAD, framed
from dsguard.formats.tfrecord.walk import COLUMN
from dsguard.model.columns import MISSING, Blobs, Column, Columns, as_blobs
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch
from dsguard.payloads import example, wire

LABEL = "image/class/label"
# So many bytes stay in the processor's cache until they are written.
_FRAMED_AT_ONCE = 1 << 20


def copier(parts: Sequence[Part]) -> Target:
    target = _Shards()
    if any(part.traits for part in parts):
        target.notes = ("The shards are not compressed: read them without compression_type.",)
    return target


def converter(schema: Schema) -> Target:
    return _Conversion(schema)


class _Shards(Target):
    format = FORMAT.name
    suffix = ".tfrecord"

    def _payloads(self, block: Block) -> Blobs:
        payloads = block.columns[COLUMN]
        assert isinstance(payloads, Blobs)
        return payloads

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        with open(path, "wb") as file:
            for payloads in map(self._payloads, blocks):
                for rows in wire.lots(payloads.sizes + OVERHEAD, _FRAMED_AT_ONCE):
                    file.write(framed(payloads[rows]).buffer.data)
                    pulse.beat()


class _Conversion(_Shards):
    def __init__(self, schema: Schema) -> None:
        values = sorted(carried(schema), key=lambda value: not value.is_main)
        has_image = any(value.is_main and not value.is_class for value in values)
        taken: set[str] = set()
        self._features = {unique(_feature_name(value, has_image=has_image), taken): value for value in values}
        self._format = unique("image/format", taken)
        self._fixed = {
            unique(f"{name}/{what}", taken): feature
            for name, value in self._features.items()
            for what, feature in _description(value)
        }
        held = (f"{name} ({_kind(value)})" for name, value in self._features.items())
        self.notes = (f"Each record is a tf.Example with {', '.join(held)}.",)

    def _payloads(self, block: Block) -> Blobs:
        columns = {
            name: _features(value, block.columns[value.name]) for name, value in self._features.items()
        }
        if (image := self._features.get(ENCODED)) and image.is_main:
            encodings = sniff.encodings_of(as_blobs(block.columns[image.name])).tolist()
            names = (sniff.ENCODINGS[code or sniff.JPEG].lower().encode() for code in encodings)
            columns[self._format] = map(example.bytes_feature, names)
        rows = (dict(zip(columns, features, strict=True)) for features in zip(*columns.values(), strict=True))
        return Blobs.of(example.serialise(row | self._fixed) for row in rows)

    def recover(self, span: Span, batch: Batch) -> Columns:
        payloads = batch.stored[COLUMN]
        assert isinstance(payloads, Blobs)
        found = {feature.name: feature.values for feature in example.parse(payloads)[0]}
        absent = Blobs.absent(batch.count)
        return {
            value.name: _recovered(value, found.get(name, absent)) for name, value in self._features.items()
        }


def _feature_name(value: Carried, *, has_image: bool) -> str:
    if value.is_class:
        return LABEL if has_image else "label"
    return ENCODED if value.is_main else value.name.encode("utf-8", "replace").decode()


def _kind(value: Carried) -> str:
    """Lists hold only int64 and float32. Other numbers, and pixels, go as their bytes."""
    if value.is_class:
        return example.INT64
    if value.dtype == np.dtype("<f4"):
        return example.FLOAT
    if value.dtype is None or value.dtype.kind not in "biu" or value.dtype == np.uint64:
        return example.BYTES
    return example.BYTES if value.dtype.itemsize == 1 and value.shape != () else example.INT64


def _description(value: Carried) -> Iterator[tuple[str, bytes]]:
    if value.dtype is not None and _kind(value) == example.BYTES:
        yield "dtype", example.bytes_feature(str(value.dtype).encode())
    if value.shape is not None and len(value.shape) > 1:
        yield "shape", example.int64_feature(value.shape)


def _features(value: Carried, column: Column) -> Iterator[bytes | None]:
    values, kind = as_blobs(column), _kind(value)
    features: Iterable[bytes]
    if value.is_class:
        features = (example.int64_feature([number]) for number in value.classes(column).tolist())
    elif kind == example.INT64:
        features = (
            example.int64_feature(np.frombuffer(data, value.dtype).astype(np.int64).tolist())
            for data in values
        )
    else:
        features = map(example.float_feature if kind == example.FLOAT else example.bytes_feature, values)
    return (
        feature if present else None
        for feature, present in zip(features, values.present.tolist(), strict=True)
    )


def _recovered(value: Carried, values: Blobs) -> Column:
    if _kind(value) != example.INT64:
        return value.column(values)
    numbers = np.frombuffer(values.copy().buffer, np.int64).astype(value.dtype)
    sizes = np.where(values.present, values.sizes // 8 * numbers.itemsize, MISSING)
    return value.column(Blobs.end_to_end(numbers.view(np.uint8), sizes))
