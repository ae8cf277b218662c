"""Ask Pillow and OpenCV to decode an image, and note what they say."""

import contextlib
import functools
import io
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dsguard import pulse, text
from dsguard.images.terms import Header, LimitError, limit_frames
from dsguard.model.columns import Array
from dsguard.model.options import PILLOW_MAX_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow's other plugins are never tried: one of them hands the file to Ghostscript.
_COMMON_PLUGINS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_RARE_PLUGINS = ("ICO", "PSD", "PCX", "SGI", "SUN", "DDS", "QOI", "DIB", "TGA")
_LACKS_SUPPORT = re.compile(r"(?i)not (configured|implemented|supported|available)|unsupported|\w+ mode\b")
_STDERR = 2
# Pillow 13 decodes no larger AVIF frame by default, and fails on one as if it were damaged.
_MOST_AVIF_PIXELS = PILLOW_MAX_PIXELS // 4


class Attempt(NamedTuple):
    """`refusal` is empty if the reader decoded the image. `broken` says that it blamed the pixel data."""

    refusal: str = ""
    printed: str = ""
    broken: bool = False


class TooManyPixelsError(Exception):
    """A frame has more pixels than allowed, whatever the file's header says."""


@contextlib.contextmanager
def overheard() -> Iterator[io.StringIO]:
    """Collect what C libraries print, which is the only place where some of them report damage."""
    printed = io.StringIO()
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    original = os.dup(_STDERR)
    os.dup2(sink, _STDERR)
    os.close(sink)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield printed
    finally:
        os.dup2(original, _STDERR)
        os.close(original)
        with open(source, errors="replace") as pipe:
            printed.write(pipe.read())


@functools.cache
def opencv() -> ModuleType:
    import cv2

    cv2.setNumThreads(1)
    return cv2


def decode_with_opencv(data: bytes | memoryview, flags: int) -> Array | None:
    cv2 = opencv()
    try:
        pixels: Array | None = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        return None
    return pixels


def open_with_pillow(data: bytes | memoryview, max_pixels: int, *, tolerant: bool = False) -> Image:
    from PIL import AvifImagePlugin, Image, ImageFile

    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    ImageFile.LOAD_TRUNCATED_IMAGES = tolerant
    # Pillow refuses at twice this number.
    Image.MAX_IMAGE_PIXELS = (max_pixels + 1) // 2
    image = Image.open(io.BytesIO(data), formats=_COMMON_PLUGINS + _RARE_PLUGINS)
    if image.format == "AVIF":
        Image.MAX_IMAGE_PIXELS = 2 * _MOST_AVIF_PIXELS
    return image


def try_opencv(data: bytes) -> Attempt:
    """The first frame only, which is all that `imread` gives."""
    cv2 = opencv()
    with overheard() as printed:
        modes = (cv2.IMREAD_COLOR, cv2.IMREAD_UNCHANGED)
        decoded = any(decode_with_opencv(data, mode) is not None for mode in modes)
    return Attempt("" if decoded else "returns no image", printed.getvalue())


def try_pillow(data: bytes, max_pixels: int) -> Attempt:
    from PIL.Image import DecompressionBombError

    fit = False
    try:
        with overheard() as printed, open_with_pillow(data, max_pixels) as image:
            fit = image.format != "AVIF" or image.height * image.width <= _MOST_AVIF_PIXELS
            _load_frames(image)
    except DecompressionBombError as error:
        raise TooManyPixelsError from error
    except LimitError, MemoryError:
        raise
    except Exception as error:  # Plugins raise nearly every built-in exception on bad input.
        reason = re.sub(r" <_io\.BytesIO.*", "", str(error)) or type(error).__name__
        broken = fit and not _LACKS_SUPPORT.search(reason + printed.getvalue())
        return Attempt(text.printable(reason[:120]), printed.getvalue(), broken)
    return Attempt(printed=printed.getvalue())


def _load_frames(image: Image) -> None:
    image.load()
    # The further pictures of a JPEG are checked by their own bytes.
    if image.format == "MPO":
        return
    pixels = 0
    for frame in itertools.count(1):
        pixels += image.height * image.width
        try:
            image.seek(frame)
        except EOFError:
            return
        limit_frames(frame, pixels)
        pulse.beat()
        image.load()


def identify(data: bytes, max_pixels: int) -> Header | None:
    """The header of a format that only Pillow knows, with the format's name as its variant."""
    with contextlib.suppress(Exception), overheard(), open_with_pillow(data, max_pixels) as image:
        channels = 3 if image.mode == "P" else len(image.getbands())
        return Header(image.height, image.width, channels, 8, image.format or "")
    return None
