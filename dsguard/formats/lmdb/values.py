"""What a database's values are, judged by a sample so that no single bad one decides."""

from collections import Counter
from typing import Any

import numpy as np

from dsguard import sniff
from dsguard.formats.lmdb.keys import DIGITS
from dsguard.formats.lmdb.layout import Convention, Values
from dsguard.model.columns import Blobs
from dsguard.model.records import Content, Field, Role
from dsguard.payloads import caffe2, datum, objects, wire


def infer(keys: list[bytes], sample: Blobs) -> tuple[Values, Any]:
    """The kind of the values, and the plan for taking them apart."""
    if not len(sample):
        return Values.OPAQUE, None
    images = sniff.encodings_of(sample) > 0
    if 2 * images.sum() <= len(sample):
        if fields := datum.usual_fields(sample):
            return Values.DATUMS, fields
        if kinds := caffe2.usual_kinds(sample):
            return Values.CAFFE2, kinds
        if plan := objects.plan(sample):
            return Values.OBJECTS, plan
    if 4 * images.sum() >= len(sample) and not _others_by_design(keys, images.tolist()):
        return Values.IMAGES, None
    return Values.MIXED if images.any() else Values.OPAQUE, None


def _others_by_design(keys: list[bytes], images: list[bool]) -> bool:
    """Whether many values that are no images have keys of their own pattern, like 7.json beside 7.jpg."""
    patterns = [key.rpartition(b".")[2].translate(None, DIGITS)[-5:] for key in keys]
    pictured = {pattern for pattern, image in zip(patterns, images, strict=True) if image}
    others = Counter(pattern for pattern in patterns if pattern not in pictured)
    return 4 * sum(count for count in others.values() if count > 1) >= len(keys)


def content(values: Blobs, convention: Convention) -> Content:
    match convention.values:
        case Values.DATUMS:
            return datum.content(values, convention.plan)
        case Values.CAFFE2:
            return caffe2.content(values, convention.plan)
        case Values.OBJECTS:
            return objects.content(values, convention.plan)
        case Values.IMAGES:
            return Content({"image": Field(Role.IMAGE, values)})
        case Values.MIXED:
            images = np.asarray(sniff.encodings_of(values) > 0)
            others = Field(Role.BYTES, wire.only(values, ~images), optional=True)
            return Content(
                {"image": Field(Role.IMAGE, wire.only(values, images), optional=True), "data": others}
            )
        case _:
            return Content({"data": Field(Role.BYTES, values)})
