"""A record is one entry from each of several families of keys: scene text, StyleGAN2, and their like."""

import re
from itertools import islice

from dsguard import sniff
from dsguard.formats.lmdb.keys import Outline, shown
from dsguard.formats.lmdb.layout import Convention, Family, Naming, Values
from dsguard.formats.lmdb.tree import Keyspace
from dsguard.model.records import Role

_IMAGE, _LABEL = Family(b"image-", "image", Role.IMAGE), Family(b"label-", "text", Role.TEXT)
SCENE_TEXT = Convention(
    "scene-text images with their texts",
    Values.GROUPED,
    Naming.NUMBERED,
    families=(_IMAGE, _LABEL),
    first_number=1,
    digits=9,
    count_key=b"num-samples",
)
_RESOLUTION = re.compile(rb"([1-9]\d{0,4})-")
_INPUTS = {"img", "image", "data", "input", "feature", "features", "sample", "x", "lr", "lq"}
_TARGETS = {"label", "labels", "lbl", "target", "mask", "text", "caption", "anno", "y", "gt", "hr"}
_SAMPLED, _LARGEST_SAMPLE = 8, 1 << 24


def recognise(keyspace: Keyspace, outline: Outline, damaged: bool) -> Convention | None:
    if len(outline.others) > len(outline.families) + 4:
        return None
    return (
        _scene_text(keyspace, outline, damaged) or _stylegan(keyspace, outline) or _paired(keyspace, outline)
    )


def _has(outline: Outline, key: bytes | None) -> bool:
    return any(entry.key == key for entry in outline.others)


def _digits(outline: Outline, prefix: bytes) -> bytes:
    return outline.families[prefix].removeprefix(prefix)


def _family(keyspace: Keyspace, prefix: bytes, *, required: bool = True) -> Family:
    entries = (e for e in islice(keyspace.entries_from(prefix + b"0"), _SAMPLED) if e.key.startswith(prefix))
    images = [bool(sniff.encoding_of(keyspace.value(entry, _LARGEST_SAMPLE) or b"")) for entry in entries]
    role = Role.IMAGE if 2 * sum(images) >= max(len(images), 1) else Role.BYTES
    return Family(prefix, shown(prefix).strip("-_/ ") or "data", role, required)


def _scene_text(keyspace: Keyspace, outline: Outline, damaged: bool) -> Convention | None:
    own = [family for family in (_IMAGE, _LABEL) if family.prefix in outline.families]
    counted = _has(outline, SCENE_TEXT.count_key)
    if not own or not (counted or len(_digits(outline, own[0].prefix)) == SCENE_TEXT.digits):
        return None
    first = _digits(outline, own[0].prefix)
    if own[0] is _IMAGE and _family(keyspace, _IMAGE.prefix).role is not Role.IMAGE and not counted:
        return None
    # The labels come last, so a cut can take them all.
    own = [_IMAGE, _LABEL] if damaged and own[0] is _IMAGE else own
    extras = sorted(outline.families.keys() - {family.prefix for family in own})
    return Convention(
        {1: f"scene-text {own[0].field}s alone", 2: SCENE_TEXT.title}[len(own)],
        Values.GROUPED,
        Naming.NUMBERED,
        families=(*own, *(_family(keyspace, prefix, required=False) for prefix in extras)),
        first_number=min(int(first), 1),
        digits=len(first),
        count_key=SCENE_TEXT.count_key,
    )


def _stylegan(keyspace: Keyspace, outline: Outline) -> Convention | None:
    matches = [_RESOLUTION.fullmatch(prefix) for prefix in outline.families]
    sizes = sorted((int(match[1]) for match in matches if match), reverse=True)
    if not sizes or len(sizes) < len(matches):
        return None
    if not _has(outline, b"length") and any(size < 4 or size.bit_count() > 1 for size in sizes):
        return None
    if _family(keyspace, b"%d-" % sizes[0]).role is not Role.IMAGE:
        return None
    names = [f"image_{size}" for size in sizes] if len(sizes) > 1 else ["image"]
    return Convention(
        f"StyleGAN2 images at {', '.join(map(str, sizes))} pixels",
        Values.GROUPED,
        Naming.NUMBERED,
        families=tuple(
            Family(b"%d-" % size, name, Role.IMAGE) for size, name in zip(sizes, names, strict=True)
        ),
        digits=len(_digits(outline, b"%d-" % sizes[0])),
        count_key=b"length",
    )


def _paired(keyspace: Keyspace, outline: Outline) -> Convention | None:
    """Like img_0 with label_0, and unlike cat_0 with dog_0."""
    firsts = {_digits(outline, prefix) for prefix in outline.families}
    if len(outline.families) < 2 or len(firsts) > 1:
        return None
    families = [_family(keyspace, prefix) for prefix in outline.families]
    names = {family.field.lower() for family in families}
    named_as_pairs = names & _INPUTS and names & _TARGETS
    if len(names) < len(families) or not (named_as_pairs or len({family.role for family in families}) > 1):
        return None
    families.sort(key=lambda family: (family.role is not Role.IMAGE, family.field.lower() in _TARGETS))
    (first,) = firsts
    title = f"numbered entries of {', '.join(family.field for family in families)}"
    return Convention(
        title, Values.GROUPED, Naming.NUMBERED, None, tuple(families), min(int(first), 1), len(first)
    )
