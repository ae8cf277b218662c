"""TensorFlow's Example and SequenceExample messages, to columns and from features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from dsguard.model.columns import MISSING, Blobs, Indices, Mask
from dsguard.payloads.messages import message_classes

BYTES, FLOAT, INT64 = "bytes", "float32", "int64"
# A feature costs memory for every record of a batch, whether they have it or not.
MAX_CELLS = 1 << 23

_MESSAGES = message_classes(
    {
        # An Example is a SequenceExample without the lists.
        "Example": ["Features features 1", "FeatureLists lists 2"],
        "Features": ["repeated Entry entries 1"],
        "Entry": ["bytes name 1", "Feature feature 2"],
        "FeatureLists": ["repeated ListEntry entries 1"],
        "ListEntry": ["bytes name 1", "FeatureList list 2"],
        "FeatureList": ["repeated Feature steps 1"],
        "Feature": [f"oneof Bytes {BYTES} 1", f"oneof Floats {FLOAT} 2", f"oneof Integers {INT64} 3"],
        "Bytes": ["repeated bytes value 1"],
        "Floats": ["packed float value 1"],
        "Integers": ["packed int64 value 1"],
    }
)
_Example, _Feature = _MESSAGES["Example"], _MESSAGES["Feature"]


class TooManyFeaturesError(ValueError):
    """Records have so many different feature names that they do not fit in columns."""


@dataclass(frozen=True)
class Feature:
    """The values of one name and kind in a run of records."""

    name: str
    kind: str
    # How many values each record has; MISSING where it lacks the feature.
    counts: Indices
    # Each record's values end to end.
    values: Blobs
    # Every single value, for bytes.
    items: Blobs
    # For a feature list: each record's counts of values at each step, as int64.
    steps: Blobs | None = None

    @property
    def is_sequence(self) -> bool:
        return self.steps is not None


@dataclass
class _Gathered:
    rows: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    steps: list[bytes] = field(default_factory=list)


def parse(payloads: Blobs) -> tuple[list[Feature], Mask]:
    """The features of the payloads, and which of those parse. Raises TooManyFeaturesError."""
    gathered: dict[tuple[bytes, str, bool], _Gathered] = defaultdict(_Gathered)
    sound = np.ones(len(payloads), bool)
    for row, payload in enumerate(payloads):
        try:
            message = _Example.FromString(payload)
        except DecodeError:
            sound[row] = False
            continue
        # As in any map, the last entry of a name wins.
        for name, feature in {entry.name: entry.feature for entry in message.features.entries}.items():
            if kind := feature.WhichOneof("kind"):
                found, values = gathered[name, kind, False], _values(feature, kind)
                found.rows.append(row)
                found.counts.append(values[0])
                found.values += values[1]
        for name, steps in {entry.name: entry.list.steps for entry in message.lists.entries}.items():
            if kind := next(filter(None, (step.WhichOneof("kind") for step in steps)), None):
                _gather_steps(gathered[name, kind, True], row, [_values(step, kind) for step in steps])
        if len(gathered) * len(payloads) > MAX_CELLS:
            raise TooManyFeaturesError(f"{len(payloads):,} records have over {len(gathered):,} feature names")
    return [_feature(*key, found, len(payloads)) for key, found in gathered.items()], sound


def _values(feature: Any, kind: str) -> tuple[int, list[Any]]:
    """How many values there are, and the values. Floats come as their packed bytes, in one piece."""
    held = getattr(feature, kind)
    count = len(held.value)
    if kind != FLOAT:
        return count, held.value[:]
    held.DiscardUnknownFields()
    return count, [held.SerializeToString()[-4 * count :]]


def _gather_steps(found: _Gathered, row: int, steps: list[tuple[int, list[Any]]]) -> None:
    counts = [count for count, _ in steps]
    found.rows.append(row)
    found.counts.append(sum(counts))
    found.steps.append(np.array(counts, np.int64).tobytes())
    found.values += [value for _, values in steps for value in values]


def _feature(name: bytes, kind: str, is_sequence: bool, found: _Gathered, records: int) -> Feature:
    def spread(values: Iterable[int] | Indices) -> Indices:
        column = np.full(records, MISSING)
        column[found.rows] = values
        return column

    counts = np.array(found.counts, np.int64)
    items = Blobs.of([] if kind == INT64 else found.values)
    if kind == BYTES:
        ends = np.concatenate([[0], np.cumsum(items.sizes)])[np.cumsum(counts)]
        buffer, sizes = items.buffer, np.diff(ends, prepend=0)
    else:
        buffer = np.array(found.values, np.int64).view(np.uint8) if kind == INT64 else items.buffer
        sizes = counts * np.dtype(kind).itemsize
    steps = Blobs.of(found.steps)
    return Feature(
        name.decode("utf-8", "surrogateescape") + "[]" * is_sequence,
        kind,
        spread(counts),
        Blobs.end_to_end(buffer, spread(sizes)),
        items,
        Blobs.end_to_end(steps.buffer, spread(steps.sizes)) if is_sequence else None,
    )


def bytes_feature(value: bytes | memoryview) -> bytes:
    return _nested(1, _nested(1, value))


def float_feature(packed: bytes | memoryview) -> bytes:
    """From little-endian float32, bit for bit."""
    return _nested(2, _nested(1, packed))


def int64_feature(values: Iterable[int]) -> bytes:
    return bytes(_Feature(int64={"value": values}).SerializeToString())


def serialise(features: Mapping[str, bytes | None]) -> bytes:
    """An Example of serialised features, leaving out those that are None."""
    entries = (
        _nested(1, _nested(1, name.encode()) + _nested(2, feature))
        for name, feature in features.items()
        if feature is not None
    )
    return _nested(1, b"".join(entries))


def _nested(number: int, content: bytes | memoryview) -> bytes:
    """A length-delimited field. Building these by hand keeps an image from being copied in and out."""
    size, lead = len(content), [number << 3 | 2]
    while size > 0x7F:
        lead.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*lead, size]) + content
