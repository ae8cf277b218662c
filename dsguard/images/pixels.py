"""Pixels, for conversions and for the report. Arrays are height x width x channels, in RGB order."""

import contextlib
import io
from typing import Literal

import numpy as np

from dsguard import sniff
from dsguard.images import readers
from dsguard.images.judge import judge
from dsguard.model.columns import Bytes
from dsguard.model.options import PILLOW_MAX_PIXELS

_JPEG_QUALITY = 95
_MAX_THUMBNAIL_PIXELS = 50_000_000


def resize(data: bytes | memoryview, height: int, width: int, max_pixels: int = PILLOW_MAX_PIXELS) -> Bytes:
    """An encoded image as RGB of this size. It is turned upright, since its EXIF block is lost."""
    whole, encoding = bytes(data), sniff.encoding_of(data)
    _, finding = judge(whole, encoding, max_pixels, quick=True)
    pixels = None if finding else _rgb(whole, max_pixels)
    if pixels is None:
        finding = finding or judge(whole, encoding, max_pixels, quick=False)[1]
        raise ValueError(finding.message if finding else "has samples that cannot be turned into 8-bit RGB")
    return resize_array(pixels, height, width)


def _rgb(data: bytes, max_pixels: int) -> Bytes | None:
    with readers.overheard():
        pixels = readers.decode_with_opencv(data, readers.opencv().IMREAD_COLOR_RGB)
        if pixels is not None and pixels.shape[2:] == (3,):
            return pixels
        from PIL import ImageOps

        with contextlib.suppress(Exception), readers.open_with_pillow(data, max_pixels) as image:
            # Pillow would clip wider samples to white.
            if not image.mode.startswith(("I", "F")):
                return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    return None


def resize_array(pixels: Bytes, height: int, width: int) -> Bytes:
    cv2 = readers.opencv()
    shrinks = height <= pixels.shape[0] and width <= pixels.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    resized: Bytes = cv2.resize(np.ascontiguousarray(pixels), (width, height), interpolation=method)
    return resized.reshape(height, width, -1)


def encode(pixels: Bytes, encoding: Literal["JPEG", "PNG"]) -> bytes:
    """PNG keeps 1 to 4 channels exactly. JPEG takes 1 or 3."""
    from PIL import Image

    channels = pixels.shape[2]
    if channels not in ((1, 2, 3, 4) if encoding == "PNG" else (1, 3)):
        raise ValueError(f"{encoding} cannot hold {channels} channels")
    encoded = io.BytesIO()
    image = Image.fromarray(pixels[:, :, 0] if channels == 1 else pixels)
    image.save(encoded, encoding, quality=_JPEG_QUALITY, compress_level=3)
    return encoded.getvalue()


def decode(data: bytes | memoryview) -> Bytes:
    """The inverse of `encode` for PNG."""
    try:
        with readers.open_with_pillow(data, PILLOW_MAX_PIXELS) as image:
            return np.atleast_3d(np.asarray(image))
    except Exception as error:  # Plugins raise nearly every built-in exception on bad input.
        raise ValueError(f"does not decode: {error}") from error


def thumbnail(data: bytes | memoryview, side: int = 160) -> bytes | None:
    """A small JPEG of what a loader that ignores damage would see, or None if it would see nothing."""
    from PIL import Image

    with (
        contextlib.suppress(Exception),
        readers.overheard(),
        readers.open_with_pillow(data, _MAX_THUMBNAIL_PIXELS, tolerant=True) as image,
    ):
        image.draft(None, (side, side))
        wide = image.mode.startswith("I")
        small = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if wide else image.convert("RGB")
        small.thumbnail((side, side))
        encoded = io.BytesIO()
        Image.fromarray(np.asarray(small)).save(encoded, "JPEG", quality=70)
        return encoded.getvalue()
    return None
