"""InsightFace's layout: key 0 says where the images end, and a record per identity gives its keys."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dsguard import text
from dsguard.formats.recordio import frames, index
from dsguard.formats.recordio.layout import Entries
from dsguard.model.columns import Array, Blobs, Indices, Mask, as_blobs
from dsguard.model.finding import Finding
from dsguard.payloads import image_record, wire
from dsguard.storage import File

PROPERTY = "property"
# A header with two labels and no image.
RANGE_BYTES = image_record.HEADER.itemsize + 2 * image_record.LABEL_BYTES
EXACT_IN_FLOAT32 = 1 << 24


@dataclass
class Faces:
    first_identity: int
    findings: list[Finding] = field(default_factory=list)
    # For each index entry, the label of the identity whose range holds its key, or NaN.
    identities: Array | None = None


def is_range(heads: Blobs, sizes: Indices) -> Mask:
    mask: Mask = (sizes == RANGE_BYTES) & (wire.numbers_at(heads.buffer, heads.starts, "<u4") == 2)
    return mask


def describes_images(first_identity: int, keys: Array, ranges: Mask) -> Mask:
    """Which of the records that look like ranges are no images by their keys."""
    rounding = first_identity // EXACT_IN_FLOAT32
    mask: Mask = ranges & ((keys <= 0) | (keys >= first_identity - rounding))
    return mask


@np.errstate(invalid="ignore")
def _ranges_at(file: File, offsets: Indices) -> tuple[Indices, Mask]:
    heads = frames.payloads_at(file, offsets, RANGE_BYTES + 1, expected=RANGE_BYTES + 1)
    bounds = image_record.unpack(heads).label_lines(2)
    sound = is_range(heads, heads.sizes) & (
        (bounds >= 0) & (bounds < 2**40) & (bounds == np.floor(bounds))
    ).all(axis=1)
    return np.where(sound[:, None], bounds, 0).astype(np.int64), sound


def _describes(file: File, offset: int) -> bool:
    """Whether a record is a header, or an identity that follows its images, and no image gone missing."""
    ((first, stop),), (sound,) = _ranges_at(file, np.array([offset]))
    own = int(image_record.unpack(frames.payloads_at(file, np.array([offset]), RANGE_BYTES)).headers["id"][0])
    return bool(sound and 0 < first < stop and (own == 0 or own >= stop - stop // EXACT_IN_FLOAT32))


def recognise(
    file: File, entries: Entries | None, last_start: int, face_property: bytes | None
) -> Faces | None:
    """Called for a file of image records. `last_start` is that of its last whole record."""
    if entries is None or not entries.numbered:
        return Faces(1) if _describes(file, 0) or _describes(file, last_start) else None
    header = entries.offsets[entries.keys == 0][-1:]
    bounds, sound = _ranges_at(file, header)
    if sound.any() and 1 < bounds[0, 0] <= bounds[0, 1]:
        return _checked(file, entries, int(bounds[0, 0]), int(bounds[0, 1]), face_property)
    # Without a readable header, identity records are known only by their looks.
    named = face_property is not None and os.path.basename(file.path) == "train.rec"
    if not named and not _describes(file, last_start):
        return None
    message = "the index has no key 0, which InsightFace's loaders read first (`KeyError: 0`)"
    faults = [] if len(header) else [Finding("index-mismatch", "error", message)]
    return Faces(1, faults)


def _checked(file: File, entries: Entries, images_end: int, end: int, face_property: bytes | None) -> Faces:
    faces = Faces(images_end, list(_count_findings(entries, images_end, end, face_property)))
    people = entries[(entries.keys >= images_end) & (entries.keys < end)]
    ranges, sound = _ranges_at(file, people.offsets)
    wrong = sound & ((ranges[:, 0] < 1) | (ranges[:, 0] > ranges[:, 1]) | (ranges[:, 1] > images_end))
    if wrong.any():
        message = f"the identity under {index.named(people.keys[wrong])} has a range outside the images' keys"
        faces.findings.append(Finding("index-mismatch", "error", message))
    ranges = ranges[sound & ~wrong & (ranges[:, 0] < ranges[:, 1])]
    if len(ranges):
        faces.identities = _identity_labels(file, entries, ranges[np.argsort(ranges[:, 0])])
    return faces


def _identity_labels(file: File, entries: Entries, ranges: Indices) -> Array:
    """An identity's label is that of its middle image, since rounding moves the ends of a range."""
    order = np.argsort(entries.keys)
    middles = np.searchsorted(entries.keys, ranges.sum(axis=1) // 2, sorter=order)
    heads = frames.payloads_at(file, entries.offsets[order.take(middles, mode="clip")], 4 * RANGE_BYTES)
    images = image_record.unpack(heads)
    labels = np.where(images.whole, images.first_labels, np.nan)
    homes = np.searchsorted(ranges[:, 0], entries.keys, "right") - 1
    return np.where((homes >= 0) & (entries.keys < ranges[homes, 1]), labels[homes], np.nan)


def _count_findings(
    entries: Entries, images_end: int, end: int, face_property: bytes | None
) -> Iterator[Finding]:
    if end > EXACT_IN_FLOAT32:
        message = (
            f"the header and the identity ranges hold keys up to {end:,} as float32, "
            f"which rounds those above {EXACT_IN_FLOAT32:,}"
        )
        yield Finding("label-range", "warning", message)
    promised = f"key 0 promises {images_end - 1:,} images and {end - images_end:,} identities"
    missing = end - np.count_nonzero((entries.keys >= 0) & (entries.keys < end))
    rounding = end // EXACT_IN_FLOAT32
    if missing > rounding:
        yield Finding("count-mismatch", "error", f"{promised}, but the index lacks {missing:,} of their keys")
    if len(extra := entries.keys[entries.keys >= end + rounding]):
        yield Finding("count-mismatch", "warning", f"{promised}, so loaders never read {index.named(extra)}")
    classes = (face_property or b"").split(b",")[0].strip()[:18]
    if classes.isdigit() and int(classes) < end - images_end - rounding:
        stated = text.plural(int(classes), "class", "classes")
        yield Finding("count-mismatch", "warning", f"{promised}, but `{PROPERTY}` says {stated}")


def strangers(labels: Array, expected: Array) -> list[Finding]:
    """Images whose own label is not that of the identity whose range holds them."""
    return [
        Finding(
            "index-mismatch",
            "warning",
            f"has label {labels[row]:.9g}, but its key lies in the range of identity {expected[row]:.9g}",
            record=row,
        )
        for row in np.flatnonzero((labels != expected) & ~np.isnan(expected)).tolist()
    ]


def header_record(images: int) -> Blobs:
    """Key 0 for a file with no identity records."""
    bounds = as_blobs(np.full((1, 2), images + 1, "<f4"))
    return image_record.pack(np.zeros(1, np.int64), bounds, Blobs.absent(1))
