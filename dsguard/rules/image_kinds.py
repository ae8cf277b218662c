"""Sound images that are not what their name, their neighbours or the loader leads one to expect."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dsguard.model.columns import Array, Mask
from dsguard.model.facts import Fact
from dsguard.model.finding import Finding
from dsguard.model.options import PILLOW_MAX_PIXELS
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.census import commonest
from dsguard.rules.commands import remove_records
from dsguard.rules.scene import MOST_LISTED, Scene
from dsguard.sniff import ENCODINGS
from dsguard.text import plural


def _weigh_real_format(scene: Scene, finding: Finding) -> Finding:
    encodings = scene.facts.get(Fact.ENCODING)
    if encodings is None or finding.record is None:
        return finding
    return scene.weighed(finding, f"misnamed {ENCODINGS[encodings[finding.record]]}")


def _weigh_pixels(scene: Scene, finding: Finding) -> Finding:
    """The default limit is Pillow's. One that the user gives holds for every framework."""
    limit = scene.framework.max_pixels
    heights, widths = scene.facts.get(Fact.HEIGHT), scene.facts.get(Fact.WIDTH)
    if limit is None or scene.options.max_pixels != PILLOW_MAX_PIXELS:
        return finding
    if finding.record is None or heights is None or widths is None:
        return finding
    if not PILLOW_MAX_PIXELS < int(heights[finding.record]) * int(widths[finding.record]) <= limit:
        return finding
    effect = f"{scene.framework.title} takes up to {limit:,} pixels, but its data was not checked"
    return replace(finding, severity="warning", message=f"{finding.message}; {effect}")


def _odd_modes(scene: Scene) -> Iterator[Finding]:
    """Raw pixels are left to shape-mismatch."""
    encodings = scene.facts.get(Fact.ENCODING)
    if encodings is not None:
        images = (encodings > 0) & scene.fine & (scene.facts[Fact.CHANNELS] > 0)
        if images.any():
            yield from _unlike_most(scene, images, scene.facts[Fact.CHANNELS], "channel", "odd-channels")
            # Loaders widen depths below 8 bits to 8.
            yield from _unlike_most(scene, images, np.maximum(scene.facts[Fact.BITS], 8), "bit", "odd-depth")


def _unlike_most(scene: Scene, images: Mask, values: Array, unit: str, cause: str) -> Iterator[Finding]:
    usual, count = commonest(values[images])
    total = int(np.count_nonzero(images))
    if count == total:
        return
    depth = " a channel" if unit == "bit" else ""
    norm = f"{count:,} of {total:,} images have {usual}"
    summary = scene.summary(
        IMAGE_MODE.name, "warning", f"only {norm} {unit}s{depth}; convert them as they are loaded", cause
    )
    yield from scene.listed(
        summary,
        images & (values != usual),
        values,
        lambda value: f"has {plural(value, unit)}{depth}, where {norm}; convert it as it is loaded",
        most=min(max(total // 4, 20), MOST_LISTED),
    )


IMAGE_FORMAT_MISMATCH = Rule(
    "image-format-mismatch",
    summary="Content of another format than its name says",
    finds="A PNG, WebP or BMP named .jpg, and the like.",
    hurts="Pillow and OpenCV go by content and do not mind. A decoder that is chosen by the name does, and "
    "so does one that lacks the real format.",
    fix="Give the file the ending that the message names, or decode by content (`tf.io.decode_image`). "
    "`dsguard shard SRC --drop image-format-mismatch` copies the dataset without such files.",
    severity="Warning. Error for a BMP with `--for tensorflow`.",
    review=_weigh_real_format,
    remedy=remove_records,
    symptoms=(
        Symptom(
            (
                "got unknown format starting with",
                "Trying to decode BMP format using a wrong op",
                "animated gifs can only be decoded by",
            ),
            (
                "An image is of another format than its name says. The quoted bytes tell which.",
                "A file that is no image was listed as one.",
            ),
            "tensorflow",
            also=("image-undecodable", "stray-file"),
        ),
    ),
)

IMAGE_OVERSIZED = Rule(
    "image-oversized",
    summary="More pixels than `--max-pixels`",
    finds=f"Images whose header claims more than {PILLOW_MAX_PIXELS:,} pixels, or `--max-pixels`. They are "
    "not decoded.",
    hurts="Pillow refuses them as decompression bombs. A loader that takes one needs gigabytes in that "
    "worker.",
    fix="Save a smaller copy, or take the image out with `dsguard fix PATH --apply` or `dsguard shard SRC "
    "--drop-bad`. If the size is intended, raise `--max-pixels`, and `PIL.Image.MAX_IMAGE_PIXELS` in the "
    "loader.",
    severity="Error. A warning up to 2^30 pixels with `--for caffe` or `mxnet`, which decode with OpenCV.",
    review=_weigh_pixels,
    remedy=remove_records,
    symptoms=(
        Symptom(
            ("DecompressionBomb", "could be decompression bomb", "Image too large", "CV_IO_MAX_IMAGE_PIXELS"),
            ("An image has more pixels than the decoder allows.", "A damaged header claims a huge size."),
        ),
    ),
)

IMAGE_MODE = Rule(
    "image-mode",
    summary="Channels or bit depth unlike the rest of the dataset",
    finds="Gray, RGBA or CMYK images among RGB ones, and 16-bit images among 8-bit ones. A dataset that is "
    "all gray is not a finding.",
    hurts="A loader that does not convert them fails to normalise or stack the batch. Pillow's conversion "
    "clips 16-bit gray to white.",
    fix="Convert in the loader: `.convert('RGB')`, `channels=3` or `force_color`. "
    "`dsguard shard SRC --drop image-mode` copies the dataset without them.",
    severity="Warning. Error for Caffe's Data layer, and a note where the framework converts.",
    check=_odd_modes,
    remedy=remove_records,
    symptoms=(
        Symptom(
            ("doesn't match the broadcast shape",),
            ("Gray or RGBA images are mixed into an RGB dataset.",),
            "torch",
        ),
        Symptom(
            ("Unsupported color conversion request",),
            ("Some JPEGs are CMYK, which this decoder cannot convert.",),
        ),
        Symptom(
            ("channels == img_channels", "Image data type must be unsigned byte"),
            (
                "Gray, RGBA or 16-bit images are mixed in, and force_color is not set.",
                "An image did not decode.",
            ),
            "caffe",
            also=("image-undecodable",),
        ),
    ),
)
