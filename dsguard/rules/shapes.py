"""Records that cannot share a batch."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dsguard.model.columns import Mask
from dsguard.model.facts import Fact
from dsguard.model.finding import Finding
from dsguard.model.parts import ArrayInfo
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.census import commonest
from dsguard.rules.commands import Fault, remove_records
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural, some

_SHAPE = re.compile(r" ?\([^()]*\)")
_WIDTH_BITS = 32


def _check(scene: Scene) -> Iterator[Finding]:
    if scene.dataset.batched:
        # Shards that differ would have each of their rows reported again.
        yield from list(_unlike_shards(scene)) or _unlike_records(scene)
        yield from _image_sizes(scene)


def _unlike_shards(scene: Scene) -> Iterator[Finding]:
    first: dict[str, tuple[ArrayInfo, str]] = {}
    for part in scene.dataset.parts:
        for array in row_arrays(part):
            model, path = first.setdefault(array.name, (array, part.path))
            if array.shape[1:] != model.shape[1:]:
                message = f"has rows of shape {array.shape[1:]}, where {path} has {model.shape[1:]}"
                cause = "row-shapes"
            elif array.dtype != model.dtype:
                message, cause = f"holds {array.dtype}, where {path} holds {model.dtype}", "row-types"
            else:
                continue
            yield scene.finding(
                SHAPE_MISMATCH.name, "warning", message, file=part.path, array=array.name, cause=cause
            )


def _unlike_records(scene: Scene) -> Iterator[Finding]:
    forms, words = scene.facts.get(Fact.FORM), scene.facts.forms
    if forms is None or len(words) < 2:
        return
    known = scene.fine & np.isin(forms, np.array(list(words), forms.dtype))
    if not known.any():
        return
    usual, count = commonest(forms[known])
    total = int(np.count_nonzero(known))
    if count * 2 < total:
        yield _no_usual_form(
            scene, f"only {count:,} of {total:,} records have the commonest form, {words[usual]}"
        )
        return
    causes = {form: _difference(scene, words[form], words[usual]) for form in words if form != usual}
    norm = f"{count:,} of {total:,} records have {words[usual]}"
    for cause in dict.fromkeys(causes.values()):
        marked = known & np.isin(
            forms, np.array([form for form in causes if causes[form] == cause], forms.dtype)
        )
        summary = scene.summary(SHAPE_MISMATCH.name, "warning", f"only {norm}", cause)
        yield from scene.listed(
            summary, marked, forms, lambda form: _describe(words[form], words[usual], norm)
        )


def _no_usual_form(scene: Scene, message: str) -> Finding:
    """Sequences and images may vary by design, so only a loader that cannot pad or resize must fail."""
    finding = scene.summary(SHAPE_MISMATCH.name, "warning", message, "many-shapes")
    if scene.verdict("odd-size") and not scene.options.crop:
        return scene.weighed(finding, "odd-shape")
    return replace(finding, message=f"{message}; the loader has to pad, crop or resize them")


def _fields(form: str) -> set[str]:
    return set(_SHAPE.sub("", form).split(", "))


def _difference(scene: Scene, form: str, usual: str) -> str:
    if _fields(form) != _fields(usual):
        return "missing-field" if _fields(usual) - _fields(form) else "extra-field"
    return "cropped-shape" if scene.options.crop and scene.facts.get(Fact.HEIGHT) is not None else "odd-shape"


def _describe(form: str, usual: str, norm: str) -> str:
    missing = sorted(_fields(usual) - _fields(form))
    return (
        f"lacks {some(missing)} and has {form or 'nothing'}, where {norm}"
        if missing
        else f"has {form}, where {norm}"
    )


def _image_sizes(scene: Scene) -> Iterator[Finding]:
    heights, widths, crop = scene.facts.get(Fact.HEIGHT), scene.facts.get(Fact.WIDTH), scene.options.crop
    if heights is None or widths is None or not (crop or scene.verdict("odd-size")):
        return
    images: Mask = scene.fine & (heights > 0)
    sizes = heights.astype(np.uint64) << np.uint64(_WIDTH_BITS) | widths.astype(np.uint64)
    if crop:
        sides = np.minimum(heights, widths)
        small = images & (sides < crop)
        if small.any():
            limit = f"under the crop of {crop} (the smallest side is {sides[small].min()})"
            summary = scene.summary(
                SHAPE_MISMATCH.name,
                "warning",
                f"has {plural(int(small.sum()), 'image')} {limit}",
                "under-crop",
            )
            yield from scene.listed(summary, small, sizes, lambda size: f"is {_pixels(size)}, {limit}")
    elif (encoded := images & (scene.facts[Fact.ENCODING] > 0)).any():
        usual, count = commonest(sizes[encoded])
        norm = f"{count:,} of {encoded.sum():,} images are {_pixels(usual)}, and no --crop is given"
        summary = scene.summary(SHAPE_MISMATCH.name, "latent", f"only {norm}", "odd-size")
        if count * 2 < encoded.sum():
            yield scene.weighed(summary)
        else:
            yield from scene.listed(
                summary, encoded & (sizes != usual), sizes, lambda size: f"is {_pixels(size)}, where {norm}"
            )


def _pixels(size: int) -> str:
    height, width = divmod(size, 1 << _WIDTH_BITS)
    return f"{height} x {width} pixels"


def _remedy(fault: Fault) -> str | None:
    if fault.of_records:
        return remove_records(fault)
    if fault.cause == "odd-size":
        heights, widths = fault.dataset.facts[Fact.HEIGHT], fault.dataset.facts[Fact.WIDTH]
        height, width = (int(np.median(sides[sides > 0])) for sides in (heights, widths))
        return fault.shard("--resize", f"{height}x{width}")
    return None


SHAPE_MISMATCH = Rule(
    "shape-mismatch",
    summary="Records of differing shape or fields, a payload of the wrong size, an image smaller than "
    "`--crop`",
    finds="Raw records whose shape is not that of most, samples that lack a field, shards whose rows differ "
    "in shape or type, payloads that are not as long as their header says, and images with a side under "
    "`--crop`.",
    hurts="The batch that holds such a record cannot be stacked. Caffe does not even notice a later HDF5 "
    "file with other rows, or a short payload: it reads scrambled data.",
    fix="Leave a few odd records out with `dsguard shard SRC --drop shape-mismatch`, or give all images one "
    "size with `--resize HxW`. Shards that differ have to be written again.",
    severity="Error for a payload of the wrong size. The rest warn, until `--for` names a framework that "
    "fails.",
    check=_check,
    remedy=_remedy,
    symptoms=(
        Symptom(
            (
                "size_in_datum == data_size",
                "Incorrect data field size",
                "datum_height == height",
                "datum_width == width",
                "height <= datum_height",
                "width <= datum_width",
                "img_height == height",
                "channels == datum_channels",
            ),
            (
                "Images of different sizes or channels were packed without resizing.",
                "A value is not a Datum.",
            ),
            "caffe",
            also=("unsupported",),
        ),
        Symptom(
            ("datum_height == data_mean_.height()",),
            ("The mean file was made for another image size.", "Some records differ in size from the rest."),
            "caffe",
            elsewhere="Compute the mean file again from this database.",
        ),
        Symptom(
            (">= crop_size", "input image size smaller than input shape", "Required crop size"),
            ("An image is smaller than the crop.", "An image did not decode, if its size is given as 0."),
            needs=("--crop",),
            also=("image-undecodable",),
            elsewhere="Random scaling before the crop can shrink an image below it.",
        ),
        Symptom(
            (
                "stack expects each tensor to be equal size",
                "Cannot add tensor to the batch",
                "Cannot batch tensors with different shapes",
            ),
            (
                "Records differ in size, and the loader neither resizes nor pads.",
                "Gray or RGBA images are mixed into an RGB dataset.",
            ),
            also=("image-mode",),
            elsewhere="Encoded images of different sizes are not a finding. Resize to a fixed height and "
            "width.",
        ),
        Symptom(
            (
                "label_width is set to",
                "label_width must be 1",
                "Label shape is invalid",
                "inconsistent with annotation width",
                "Encounter sample with no valid label",
            ),
            ("Records have another number of labels than the iterator expects.",),
            "mxnet",
            elsewhere="If all records agree, set label_width to their number of labels.",
        ),
        Symptom(
            (
                "is required but could not be found",
                "Data types don't match",
                "Can't parse serialized Example",
            ),
            ("Some Examples lack a feature, or have it with another type or length.",),
            "tensorflow",
            elsewhere="If all Examples agree, the feature description in the loader is wrong.",
        ),
        Symptom(
            ("didn't find [", "Underful sample detected"),
            (
                "A sample lacks a field.",
                "A member's name has a dot before its ending, and the key ends at the first dot.",
            ),
        ),
    ),
)
