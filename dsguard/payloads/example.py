"""TensorFlow's Example and SequenceExample messages, to columns and from features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from dsguard.errors import UnfinishedError
from dsguard.model.columns import MISSING, Blobs, Bytes, Indices, Mask
from dsguard.payloads.messages import message_classes
from dsguard.payloads.wire import spread

BYTES, FLOAT, INT64 = "bytes", "float32", "int64"
# A feature costs memory for every record of a batch, whether they have it or not.
MAX_CELLS = 1 << 23
LONG_BYTES = 256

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
    # Integers, packed floats, or bytes. A long value stands as its start and size in the payloads' buffer.
    values: list[Any] = field(default_factory=list)
    steps: list[bytes] = field(default_factory=list)


def parse(payloads: Blobs) -> tuple[list[Feature], Mask]:
    """The features of the payloads, and which of those parse. Raises UnfinishedError if they do not fit."""
    gathered: dict[tuple[bytes, str, bool], _Gathered] = defaultdict(_Gathered)
    sound = np.ones(len(payloads), bool)
    for row, (start, payload) in enumerate(zip(payloads.starts.tolist(), payloads, strict=True)):
        try:
            message = _Example.FromString(data := payload.tobytes())
        except DecodeError:
            sound[row] = False
            continue
        # As in any map, the last entry of a name wins.
        for name, feature in {entry.name: entry.feature for entry in message.features.entries}.items():
            if kind := feature.WhichOneof("kind"):
                count, values = _values(feature, kind)
                if kind == BYTES and count == 1 and len(values[0]) > LONG_BYTES:
                    values = [_located(values[0], data, start)]
                found = gathered[name, kind, False]
                found.rows.append(row)
                found.counts.append(count)
                found.values += values
        if message.HasField("lists"):
            _gather_lists(gathered, row, message.lists.entries)
        if len(gathered) * len(payloads) > MAX_CELLS:
            raise UnfinishedError(f"its records have too many feature names (over {len(gathered):,})")
    return [_feature(*key, found, payloads) for key, found in gathered.items()], sound


def _values(feature: Any, kind: str) -> tuple[int, list[Any]]:
    """How many values there are, and the values. Floats come as their packed bytes, in one piece."""
    held = getattr(feature, kind)
    if kind != FLOAT:
        return len(values := held.value[:]), values
    held.DiscardUnknownFields()
    return len(held.value), [held.SerializeToString()[-4 * len(held.value) :]]


def _located(value: bytes, payload: bytes, start: int) -> bytes | tuple[int, int]:
    """Where a value lies, if that is quick to find. Then an image need not be kept a second time."""
    at = payload.find(value[:64])
    return (start + at, len(value)) if payload.startswith(value, at) else value


def _gather_lists(gathered: dict[tuple[bytes, str, bool], _Gathered], row: int, entries: Any) -> None:
    for name, steps in {entry.name: entry.list.steps for entry in entries}.items():
        if kind := next(filter(None, (step.WhichOneof("kind") for step in steps)), None):
            counts, values = zip(*(_values(step, kind) for step in steps), strict=True)
            found = gathered[name, kind, True]
            found.rows.append(row)
            found.counts.append(sum(counts))
            found.steps.append(np.array(counts, np.int64).tobytes())
            found.values += chain.from_iterable(values)


def _feature(name: bytes, kind: str, is_sequence: bool, found: _Gathered, payloads: Blobs) -> Feature:
    rows, counts = np.array(found.rows), np.array(found.counts, np.int64)
    if kind == BYTES:
        values, items = _bytes(found.values, counts, payloads.buffer)
    else:
        items = Blobs.of([] if kind == INT64 else found.values)
        buffer = np.array(found.values, np.int64).view(np.uint8) if kind == INT64 else items.buffer
        values = Blobs.end_to_end(buffer, counts * np.dtype(kind).itemsize)
    each = np.full(len(payloads), MISSING)
    each[rows] = counts
    return Feature(
        name.decode("utf-8", "surrogateescape") + "[]" * is_sequence,
        kind,
        each,
        spread(values, rows, len(payloads)),
        items,
        spread(Blobs.of(found.steps), rows, len(payloads)) if is_sequence else None,
    )


def _bytes(found: list[Any], counts: Indices, buffer: Bytes) -> tuple[Blobs, Blobs]:
    """Each record's values end to end, and every single one."""
    if len(found) == len(counts) and all(isinstance(value, tuple) for value in found):
        items = Blobs(buffer, *np.array(found, np.int64).T.copy())
        return items, items
    items = Blobs.of(buffer.data[v[0] : v[0] + v[1]] if isinstance(v, tuple) else v for v in found)
    ends = np.concatenate([[0], np.cumsum(items.sizes)])[np.cumsum(counts)]
    return Blobs.end_to_end(items.buffer, np.diff(ends, prepend=0)), items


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
