"""What named values mean, in formats whose records bring their own names: tar, TFRecord and Parquet."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from dsguard import sniff, text
from dsguard.errors import UsageError
from dsguard.model.columns import Blobs, Indices
from dsguard.model.finding import Finding, unchecked
from dsguard.model.options import Hints
from dsguard.model.records import Field, Role
from dsguard.payloads.wire import only

# How many of a file's first records show what is usual in it.
HEAD_RECORDS = 256
MAX_LISTED_IMAGES = 1024

_LABELS = ("image/class/label", "label", "labels", "fine_label", "cls", "class", "class_id", "target", "y")
_VARYING = re.compile(r"(?i)object|box|annotation|segment|polygon|keypoint")


def label_among(names: Collection[str], hints: Hints) -> str | None:
    if hints.labels in names:
        return hints.labels
    lowered = {name.lower(): name for name in names}
    return next((lowered[name] for name in _LABELS if name in lowered), None)


def check_hints(file: str, names: Collection[str], hints: Hints) -> None:
    for name in filter(None, (hints.labels, *hints.arrays)):
        if names and name not in names:
            raise UsageError(f"{file} has no {name!r}; choose from {text.some(sorted(names), 12)}")


def has_usual_shape(name: str, shapes: Sequence[Hashable]) -> bool:
    """Whether values are meant to have one shape, so that an odd one is a fault.

    Lengths that vary by nature take many values, or belong to things that records have any number of.
    """
    counts = Counter(shapes)
    odd = len(shapes) - max(counts.values(), default=0)
    if _VARYING.search(name) or len(counts) > 3:
        return False
    return odd <= len(shapes) // 10 or (odd == 1 and len(shapes) > 2)


def are_images(values: Blobs) -> bool:
    """Whether at least half are images, leaving out what failed downloads put in an image's place."""
    values = values[values.sizes > 0][:HEAD_RECORDS]
    known = sniff.encodings_of(values) > 0
    return bool(known.any() and known.sum() >= sum(not sniff.is_placeholder(v) for v in values[~known]))


def numbers(role: Role, values: Blobs, dtype: str, shapes: Indices | None) -> Field:
    """A field of numbers, as one array if they have shapes and those agree."""
    field = Field(role, values, dtype, shapes)
    dense = field.dense()
    return field if dense is None else Field(role, dense)


def extra(values: Blobs, dtype: str) -> Field:
    """Lengths or positions without which another field could not be put together again."""
    return Field(Role.ARRAY, values, dtype, optional=True)


def pieces(values: Blobs, counts: Indices, sizes: Indices) -> Blobs:
    """Each value cut into its count of pieces, which have these sizes."""
    whole = np.maximum(values.sizes, 0)
    shifts = np.repeat(values.starts - (np.cumsum(whole) - whole), counts)
    return Blobs(values.buffer, np.cumsum(sizes) - sizes + shifts, sizes)


def listed_images(name: str, images: Blobs, counts: Indices) -> tuple[dict[str, Field], list[Finding]]:
    """A field for each position in the records' lists of images."""
    firsts = np.cumsum(counts) - counts
    fields = {}
    for position in range(min(int(counts.max(initial=0)), MAX_LISTED_IMAGES)):
        column = only(images[np.minimum(firsts + position, len(images) - 1)], counts > position)
        fields[f"{name}[{position}]"] = Field(Role.IMAGE, column, optional=True)
    message = f"only the first {MAX_LISTED_IMAGES:,} images of {name} were checked"
    overfull = np.flatnonzero(counts > MAX_LISTED_IMAGES).tolist()
    return fields, [unchecked(message, record=record) for record in overfull]


def in_order(fields: dict[str, Field], label: str | None) -> dict[str, Field]:
    """Images first, then arrays, and the main label before any other."""
    rank = {Role.IMAGE: 0, Role.ARRAY: 1}
    return dict(
        sorted(
            fields.items(), key=lambda item: (rank.get(item[1].role, 2), item[1].optional, item[0] != label)
        )
    )
