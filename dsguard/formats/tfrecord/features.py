"""What the features of tf.Example records mean, judged by a file's first records, and their fields."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from dsguard.formats import meanings
from dsguard.model.columns import Blobs, Mask
from dsguard.model.finding import Finding
from dsguard.model.options import Hints
from dsguard.model.records import Content, Field, Role
from dsguard.payloads import example
from dsguard.payloads.example import Feature
from dsguard.payloads.wire import only

ENCODED = "image/encoded"
# What an encoded image says about itself.
_DERIVED = tuple(f"image/{name}" for name in ("height", "width", "channels", "format", "colorspace"))
# Bytes of one length are taken for raw pixels or numbers from this length on, and this many records.
_RAW_BYTES = 128
_RAW_RECORDS = 4


@dataclass(frozen=True)
class Meaning:
    kind: str
    is_image: bool = False
    # For numbers, that their count is meant to be the same in all records. For bytes, that it is one.
    is_regular: bool = False
    is_text: bool = False
    is_scalar: bool = False
    raw_size: int | None = None


@dataclass(frozen=True)
class Layout:
    are_examples: bool = False
    features: dict[str, Meaning] = field(default_factory=dict)
    label: str | None = None
    only: tuple[str, ...] = ()


def layout_of(file: str, payloads: Blobs, hints: Hints) -> Layout:
    features, sound = example.parse(payloads)
    filled = np.any([feature.counts >= 0 for feature in features], axis=0)
    if not features or 2 * np.count_nonzero(sound & filled) < len(payloads):
        return Layout()
    commonest = sorted(features, key=lambda feature: np.count_nonzero(feature.counts > 0))
    known = {feature.name: _meaning(feature) for feature in commonest}
    meanings.check_hints(file, known, hints)
    label = meanings.label_among([name for name in known if known[name].kind != example.BYTES], hints)
    return Layout(True, dict(sorted(known.items())), label, hints.arrays)


def _meaning(feature: Feature) -> Meaning:
    counts = feature.counts[feature.counts >= 0].tolist()
    is_regular = not feature.is_sequence and meanings.has_usual_shape(feature.name, counts)
    is_single = (is_regular or feature.name == ENCODED) and counts.count(1) * 2 > len(counts)
    if feature.kind != example.BYTES:
        return Meaning(feature.kind, is_regular=is_regular, is_scalar=is_single)
    items = feature.items
    if meanings.are_images(items):
        return Meaning(feature.kind, is_image=True, is_regular=is_single)
    is_text = all(map(_is_text, items[: meanings.HEAD_RECORDS]))
    size, count = max(Counter(items.sizes.tolist()).items(), key=lambda item: item[1], default=(0, 0))
    is_raw = not is_text and size >= _RAW_BYTES and count >= _RAW_RECORDS
    if is_raw and is_single and meanings.has_usual_shape(feature.name, items.sizes.tolist()):
        return Meaning(feature.kind, is_regular=True, raw_size=size)
    # The name alone promises an image, unless all of them are raw pixels.
    is_image = feature.name == ENCODED and (count < 2 or is_text)
    return Meaning(feature.kind, is_image, is_single, is_text)


def _is_text(value: memoryview) -> bool:
    try:
        return "\0" not in str(value, "utf-8")
    except UnicodeDecodeError:
        return False


def content(payloads: Blobs, lost: Mask, layout: Layout) -> Content:
    if not layout.are_examples:
        return Content(
            {"record": Field(Role.IMAGE if meanings.are_images(payloads) else Role.BYTES, payloads)}
        )
    features, sound = example.parse(payloads)
    message = "is no tf.Example, unlike the others, so TensorFlow stops with `Could not parse example input`"
    findings = list(_at(~sound & ~lost, Finding("shape-mismatch", "error", message, cause="payload")))
    has_image = ENCODED in layout.features and layout.features[ENCODED].is_image
    derived = [name for name in _DERIVED if has_image and name in layout.features and not layout.only]
    fields: dict[str, Field] = {}
    for feature in sorted(features, key=lambda feature: (feature.name != ENCODED, feature.name)):
        if feature.name in derived or (layout.only and feature.name not in (*layout.only, layout.label)):
            continue
        meaning = layout.features.get(feature.name) or _meaning(feature)
        if meaning.kind != feature.kind:
            feature = replace(feature, name=f"{feature.name} as {feature.kind}")
            meaning = Meaning(feature.kind)
        made, faults = _fields(feature, meaning, Role.LABEL if feature.name == layout.label else Role.ARRAY)
        fields |= made
        findings += faults
    for name in derived:
        findings += _lacking(name, layout.features[name].kind, features, sound & ~lost)
    return Content(meanings.in_order(fields, layout.label), findings)


def _at(rows: Mask, finding: Finding) -> Iterator[Finding]:
    return (replace(finding, record=row) for row in np.flatnonzero(rows).tolist())


def _lacking(name: str, kind: str, features: list[Feature], usable: Mask) -> Iterator[Finding]:
    for feature in features:
        if (feature.name, feature.kind) == (name, kind):
            usable = usable & (feature.counts != 1)
    message = f"lacks the single {kind} value of {name} that other records have"
    return _at(usable, Finding("shape-mismatch", "warning", message, array=name))


def _fields(feature: Feature, meaning: Meaning, role: Role) -> tuple[dict[str, Field], list[Finding]]:
    name, counts = feature.name, feature.counts
    fields, findings = {}, list[Finding]()
    if feature.kind != example.BYTES:
        fields = _numbers(role, feature, meaning)
    elif meaning.is_image and not (meaning.is_regular and counts.max() <= 1):
        fields, findings = meanings.listed_images(name, feature.items, np.maximum(counts, 0))
        if meaning.is_regular:
            fields[name] = replace(fields.pop(f"{name}[0]"), optional=False)
    else:
        role = Role.IMAGE if meaning.is_image else Role.TEXT if meaning.is_text else Role.BYTES
        values = only(feature.values, counts > 0) if meaning.is_regular else feature.values
        fields[name] = Field(role, values, optional=not meaning.is_regular)
        if not meaning.is_regular or counts.max() > 1:
            sizes = Blobs.end_to_end(feature.items.sizes.view(np.uint8), 8 * np.maximum(counts, 0))
            fields[f"{name}.sizes"] = meanings.extra(sizes, "int64")
        findings += _odd_bytes(feature, meaning)
    if feature.steps is not None:
        fields[f"{name}.steps"] = meanings.extra(feature.steps, "int64")
    return fields, findings


def _numbers(role: Role, feature: Feature, meaning: Meaning) -> dict[str, Field]:
    """A single value has no axis, so that it reads like a label from any other format."""
    name, values, shapes = feature.name, feature.values, feature.counts[:, None]
    if not meaning.is_regular:
        return {name: Field(role, values, feature.kind, optional=True)}
    if not meaning.is_scalar:
        return {name: meanings.numbers(role, values, feature.kind, shapes)}
    fields = {name: meanings.numbers(role, only(values, feature.counts == 1), feature.kind, shapes[:, :0])}
    if (several := feature.counts > 1).any():
        fields[f"{name} as a list"] = Field(Role.ARRAY, only(values, several), feature.kind, shapes)
    return fields


def _odd_bytes(feature: Feature, meaning: Meaning) -> Iterator[Finding]:
    for row in np.flatnonzero((feature.counts > 1) & meaning.is_regular).tolist():
        message = f"has {feature.counts[row]:,} values in {feature.name}, where other records have one"
        yield Finding("shape-mismatch", "warning", message, record=row, array=feature.name)
    sizes = feature.values.sizes
    for row in np.flatnonzero((feature.counts == 1) & (sizes != (meaning.raw_size or sizes))).tolist():
        message = f"has {sizes[row]:,} bytes in {feature.name}, where other records have {meaning.raw_size:,}"
        yield Finding("shape-mismatch", "warning", message, record=row, array=feature.name)
