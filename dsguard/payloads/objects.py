"""Images and labels inside pickled or msgpack values, found by where they lie in the first few."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import msgpack
import numpy as np

from dsguard import sniff
from dsguard.model.columns import Blobs
from dsguard.model.finding import Finding
from dsguard.model.records import Content, Field, Role
from dsguard.payloads import pickled, wire
from dsguard.payloads.pickled import Call

type Serialiser = Literal["pickle", "msgpack"]
type Path = tuple[int | str, ...]

_LABEL_NAMES = {"label", "labels", "target", "class", "cls", "y", "class_id", "class_idx"}
_INTEGER_TYPES = {f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
_DEEPEST, _MOST_LEAVES, _MOST_IMAGES = 8, 4096, 16


@dataclass(frozen=True)
class Plan:
    serialiser: Serialiser
    images: tuple[Path, ...]
    label: Path | None
    # Whether the values hold more than that.
    more: bool


def serialiser_of(value: bytes | memoryview) -> Serialiser:
    return "pickle" if pickled.is_pickle(value) else "msgpack"


def decode(value: bytes | memoryview, serialiser: Serialiser) -> Any:
    """Plain data. Raises ValueError."""
    if serialiser == "pickle":
        return pickled.outline(value)
    try:
        return msgpack.unpackb(value, raw=True, strict_map_key=False)
    except (TypeError, msgpack.UnpackException) as error:
        raise ValueError(str(error)) from error


def _simplified(item: Any) -> Any:
    """The bytes or the one integer that a NumPy value stands for."""
    match item:
        case (
            Call(name="_reconstruct", state=[_, list(shape), Call(arguments=[code, *_]), _, bytes(data)])
            | Call(name="_frombuffer", arguments=[bytes(data), Call(arguments=[code, *_]), list(shape), _])
            | {b"nd": True, b"type": code, b"shape": list(shape), b"data": bytes(data)}
        ):
            return _array(code, shape, data)
        case Call(name="scalar", arguments=[Call(arguments=[code, *_]), bytes(data)]) | {
            b"nd": False,
            b"type": code,
            b"data": bytes(data),
        }:
            return _array(code, [], data)
        case Call(arguments=arguments, state=state):
            return {"arguments": arguments, "state": state}
    return item


def _array(code: Any, shape: list[Any], data: bytes) -> bytes | int:
    name = _name(code)
    dtype = name.lstrip("<|") if isinstance(name, str) else ""
    if dtype in _INTEGER_TYPES and len(data) == int(dtype[1]) and all(size == 1 for size in shape):
        return int.from_bytes(data, "little", signed=dtype[0] == "i")
    return data


def _name(key: Any) -> int | str:
    return key.decode("latin-1") if isinstance(key, bytes) else key if isinstance(key, int | str) else ""


def leaves(root: Any) -> dict[Path, Any]:
    """The scalars in a structure, by the indexes and keys that lead to them, up to a limit."""
    found: dict[Path, Any] = {}
    pending: list[tuple[Path, Any]] = [((), root)]
    # The list grows while it is walked, and its bound also ends a cycle.
    for path, raw in pending:
        item = _simplified(raw)
        room = _MOST_LEAVES - len(pending)
        if isinstance(item, list | dict) and len(item) <= room and len(path) < _DEEPEST:
            children = item.items() if isinstance(item, dict) else enumerate(item)
            pending += [((*path, _name(key)), child) for key, child in children]
        elif item is not None:
            found[path] = item
    return found


def _leaves_in(value: memoryview, serialiser: Serialiser) -> dict[Path, Any] | None:
    try:
        return leaves(decode(value, serialiser))
    except ValueError:
        return None


def _is_label(item: Any) -> bool:
    return type(item) is int and abs(item) < 2**63


def plan(sample: Blobs) -> Plan | None:
    """Where these values keep their images and label; None if they hold no images."""
    serialiser: Serialiser = "pickle" if 4 * sum(map(pickled.is_pickle, sample)) >= len(sample) else "msgpack"
    records = [found for value in sample if (found := _leaves_in(value, serialiser))]
    items = [pair for record in records for pair in record.items()]
    images = Counter(path for path, item in items if isinstance(item, bytes) and sniff.encoding_of(item))
    usual = Counter(path for path, _ in items)
    paths = [path for path, count in images.items() if 4 * count >= len(sample)][:_MOST_IMAGES]
    paths = [path for place, path in enumerate(paths) if not place or usual[path] >= usual[paths[0]]]
    if not paths:
        return None
    others = [path for path, count in usual.items() if 2 * count > len(records) and path not in paths]
    integers = Counter(path for path, item in items if _is_label(item))
    numbers = [path for path in others if 2 * integers[path] > len(records)]
    named = [path for path in numbers if any(str(step).lower() in _LABEL_NAMES for step in path[:1])]
    # A nameless number is a label only if it stands alone beside the image.
    alone = [path for path in numbers if len(others) == 1 and isinstance(path[0], int)]
    label = (named or alone)[0] if len(named or alone) == 1 else None
    return Plan(serialiser, tuple(paths), label, len(others) > (label is not None))


def content(values: Blobs, where: Plan) -> Content:
    records = [_leaves_in(value, where.serialiser) for value in values]
    faults = {
        row: _fault(values.at(row), records[row], where) for row in np.flatnonzero(values.present).tolist()
    }
    findings = [Finding(fault[0], "error", fault[1], record=row) for row, fault in faults.items() if fault]
    sound = [record if record and not faults.get(row) else {} for row, record in enumerate(records)]
    fields = {
        f"image_{place + 1}" if place else "image": Field(Role.IMAGE, Blobs.of(r.get(path) for r in sound))
        for place, path in enumerate(where.images)
    }
    if where.label is not None:
        fields["label"] = Field(Role.LABEL, np.array([r.get(where.label, 0) for r in sound], np.int64))
    more = np.array([len(record) > len(fields) for record in sound], bool)
    if where.more or more.any():
        fields["other_values"] = Field(Role.BYTES, wire.only(values, more | where.more), optional=True)
    return Content(fields, findings)


def _fault(value: memoryview, record: dict[Path, Any] | None, where: Plan) -> tuple[str, str] | None:
    if record is None:
        alike = serialiser_of(value) == where.serialiser == "pickle"
        what = "is cut off or damaged" if alike else sniff.describe(value, len(value))
        return "image-undecodable", f"is no whole {where.serialiser} value: it {what}"
    if not all(isinstance(record.get(path), bytes) for path in where.images):
        return "image-undecodable", f"the {where.serialiser} value has no image where the others have one"
    if where.label is not None and not _is_label(record.get(where.label)):
        return "label-range", f"the {where.serialiser} value has no integer label where the others have one"
    return None
