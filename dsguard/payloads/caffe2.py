"""Caffe2's TensorProtos: the image, then the label."""

from collections import Counter
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dsguard import sniff
from dsguard.model.columns import Blobs
from dsguard.model.finding import Finding
from dsguard.model.records import Content, Field, PixelOrder, Role
from dsguard.payloads import labels, wire

TENSOR_TAG = 0x0A
IMAGE = "image"
_BYTE, _STRING = 3, 4
_NUMBERS = {1: ("float_data", "float32"), 2: ("int32_data", "int32"), 10: ("int64_data", "int64")}


class _Tensor(NamedTuple):
    # A NumPy type, or IMAGE for a string.
    kind: str
    dims: tuple[int, ...]
    data: bytes

    @property
    def elements(self) -> int:
        return len(self.data) // np.dtype(self.kind).itemsize


@cache
def _message() -> Any:
    from dsguard.payloads.messages import message_classes

    tensor = [
        "repeated int64 dims 1", "int32 data_type 2", "packed float float_data 3",
        "packed int32 int32_data 4", "bytes byte_data 5", "repeated bytes string_data 6",
        "packed int64 int64_data 10",
    ]  # fmt: skip
    return message_classes({"Tensor": tensor, "Tensors": ["repeated Tensor protos 1"]})["Tensors"]


def _tensor(proto: Any) -> _Tensor | None:
    data_type, dims = proto.data_type or 1, tuple(proto.dims)
    if data_type == _STRING and len(proto.string_data) == 1:
        return _Tensor(IMAGE, (), proto.string_data[0])
    if data_type == _BYTE:
        return _Tensor("uint8", dims, proto.byte_data)
    if data_type in _NUMBERS:
        name, dtype = _NUMBERS[data_type]
        return _Tensor(dtype, dims, np.array(getattr(proto, name), dtype).tobytes())
    return None


def _tensors(value: memoryview) -> list[_Tensor | None]:
    """Empty unless the first tensor is an image."""
    if not value or value[0] != TENSOR_TAG:
        return []
    from google.protobuf.message import DecodeError

    try:
        tensors = [_tensor(proto) for proto in _message().FromString(value).protos]
    except DecodeError:
        return []
    first = tensors[0]
    return tensors if first and (first.kind == IMAGE or (first.data and len(first.dims) in (2, 3))) else []


def usual_kinds(sample: Blobs) -> tuple[str, ...]:
    """The kind of each tensor in a good part of these values; none if they are no TensorProtos."""
    parsed = [tensors for tensors in map(_tensors, sample) if tensors and tensors[0]]
    kinds = Counter(
        tuple(tensor.kind if tensor else "" for tensor in tensors)
        for tensors in parsed
        if tensors[0] and (tensors[0].kind != IMAGE or sniff.encoding_of(tensors[0].data))
    )
    return next((found for found, count in kinds.most_common(1) if 4 * count >= len(sample)), ())


def content(values: Blobs, kinds: tuple[str, ...]) -> Content:
    records = [_tensors(value) for value in values]
    faults = {
        row: _fault(values.at(row), records[row], kinds) for row in np.flatnonzero(values.present).tolist()
    }
    findings = [Finding(fault[0], "error", fault[1], record=row) for row, fault in faults.items() if fault]
    for finding in findings:
        records[finding.records.start] = []
    images = [tensors[0] if tensors else None for tensors in records]
    fields = (
        {IMAGE: Field(Role.IMAGE, _data(images))} if kinds[0] == IMAGE else {"data": _raw(images, kinds[0])}
    )
    labelled = len(kinds) > 1 and kinds[1] not in ("", IMAGE)
    if labelled:
        given = _data([tensors[1] if tensors else None for tensors in records])
        fields |= labels.label_fields(given, kinds[1], labels.usual_width(given, kinds[1]))
    more = np.array([len(tensors) > 1 + labelled for tensors in records], bool)
    if len(kinds) > 1 + labelled or more.any():
        fields["other_tensors"] = Field(Role.BYTES, wire.only(values, more), optional=True)
    return Content(fields, findings)


def _fault(
    value: memoryview, tensors: list[_Tensor | None], kinds: tuple[str, ...]
) -> tuple[str, str] | None:
    if not tensors or not (image := tensors[0]):
        return "image-undecodable", f"is no whole Caffe2 TensorProtos: it {sniff.describe(value, len(value))}"
    own = tuple(tensor.kind if tensor else "" for tensor in tensors[: min(len(kinds), 2)])
    if own != kinds[:2]:
        return "shape-mismatch", f"has tensors of {', '.join(own)}; the others have {', '.join(kinds[:2])}"
    if image.kind != IMAGE and (min(image.dims) <= 0 or prod(image.dims) != image.elements):
        return (
            "shape-mismatch",
            f"a tensor of {' x '.join(map(str, image.dims))} has {image.elements:,} values",
        )
    return None


def _data(tensors: list[_Tensor | None]) -> Blobs:
    return Blobs.of(tensor.data if tensor else None for tensor in tensors)


def _raw(images: list[_Tensor | None], dtype: str) -> Field:
    shapes = np.array([(*image.dims, 1)[:3] if image else (0, 0, 0) for image in images]).reshape(-1, 3)
    pixels = PixelOrder(channels_first=False, bgr=True) if dtype == "uint8" else None
    return Field(Role.ARRAY, _data(images), dtype, shapes, pixels)
