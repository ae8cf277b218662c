"""MXNet's image record: a 24-byte header, perhaps a vector of labels, then the image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dsguard import text
from dsguard.model.columns import Array, Blobs, Indices, Mask, as_blobs
from dsguard.model.finding import Finding
from dsguard.payloads import wire

HEADER = np.dtype([("flag", "<u4"), ("label", "<f4"), ("id", "<u8"), ("id2", "<u8")])
LABEL_BYTES = 4
# A detection label is A, B and A - 2 more values, then B values per object: class, xmin, ymin, xmax, ymax...
SHORTEST_PREAMBLE, SHORTEST_OBJECT = 2, 5


@dataclass(frozen=True)
class ImageRecords:
    headers: Array
    # Whether the payload is long enough for its header and labels. The other records have absent values.
    whole: Mask
    # One or more float32 each.
    labels: Blobs
    bodies: Blobs

    @property
    def first_labels(self) -> Array:
        return np.where(self.whole, wire.numbers_at(self.labels.buffer, self.labels.starts, "<f4"), 0)

    def label_lines(self, width: int) -> Array:
        return wire.leading(self.labels, width * LABEL_BYTES).view("<f4")

    def label_vectors(self) -> Iterator[tuple[int, Array]]:
        for row in np.flatnonzero(self.whole).tolist():
            yield row, np.frombuffer(self.labels.at(row), "<f4")


def unpack(payloads: Blobs) -> ImageRecords:
    headers = wire.numbers_at(payloads.buffer, payloads.starts, f"V{HEADER.itemsize}").view(HEADER)
    vector = headers["flag"].astype(np.int64) * LABEL_BYTES
    before = HEADER.itemsize + vector
    whole = payloads.sizes >= before
    label_starts = payloads.starts + np.where(vector, HEADER.itemsize, LABEL_BYTES)
    labels = Blobs(payloads.buffer, label_starts, np.maximum(vector, LABEL_BYTES))
    bodies = Blobs(payloads.buffer, payloads.starts + before, payloads.sizes - before)
    return ImageRecords(headers, whole, wire.only(labels, whole), wire.only(bodies, whole))


def pack(ids: Indices, labels: Blobs, bodies: Blobs) -> Blobs:
    """Payloads from one or more float32 labels and a body each."""
    vector = labels.sizes > LABEL_BYTES
    headers = np.zeros(len(ids), HEADER)
    headers["id"] = ids
    headers["flag"] = labels.sizes // LABEL_BYTES * vector
    headers["label"][~vector] = wire.numbers_at(labels.buffer, labels.starts[~vector], "<f4")
    return wire.joined(as_blobs(headers), wire.only(labels, vector), bodies)


def detection_objects(label: Array) -> Array | None:
    """A line per object, or None if the label is not laid out for detection."""
    if len(label) < SHORTEST_PREAMBLE:
        return None
    preamble, width = label[:2].tolist()
    if not (preamble.is_integer() and width.is_integer()):
        return None
    if not SHORTEST_PREAMBLE <= preamble <= len(label) or not SHORTEST_OBJECT <= width < 2**16:
        return None
    objects = label[int(preamble) :]
    return None if len(objects) % width else objects.reshape(-1, int(width))


def detection_findings(records: ImageRecords) -> Iterator[Finding]:
    for row, label in records.label_vectors():
        objects = detection_objects(label)
        if objects is None:
            begins = ", ".join(f"{value:g}" for value in label[:2])
            message = (
                f"its detection label of {text.plural(len(label), 'value')} begins {begins}, "
                "which is not the length of a header and of the whole objects after it"
            )
            yield Finding("shape-mismatch", "error", message, record=row, array="boxes")
        elif fault := _box_fault(objects.tolist()):
            yield Finding("label-range", "warning", fault, record=row, array="boxes")


def _box_fault(objects: list[list[float]]) -> str | None:
    # A negative class pads the label to a fixed length.
    boxes = [line[1:SHORTEST_OBJECT] for line in objects if not line[0] < 0]
    empty = sum(not (right > left and bottom > top) for left, top, right, bottom in boxes)
    if empty == len(boxes):
        return "has no box with an area, so ImageDetIter stops with `Encounter sample with no valid label`"
    if empty:
        return (
            f"{empty} of its {len(boxes)} boxes have xmax <= xmin or ymax <= ymin, and are dropped silently"
        )
    return None
