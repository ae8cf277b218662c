"""Images of every kind, and a short way to a verdict."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from dsguard.images.check import check
from dsguard.model.columns import Blobs
from dsguard.model.options import PILLOW_MAX_PIXELS
from tests.builders import image, pixels


def checked(images, *, max_pixels=PILLOW_MAX_PIXELS, quick=False, bulk=False):
    return check(Blobs.of(images), max_pixels=max_pixels, quick=quick, bulk=bulk, before=lambda row: None)


def finding(data, **options):
    (found,) = checked([data], **options).findings or [None]
    return found


def verdict(data, **options):
    found = finding(data, **options)
    return found and (found.rule, found.severity, found.cause)


def saved(picture, encoding, **options):
    encoded = io.BytesIO()
    picture.save(encoded, encoding, **options)
    return encoded.getvalue()


def photo(seed, height=200, width=300):
    """Smooth shapes with grain, which compress as a photograph does."""
    shapes = np.asarray(Image.fromarray(pixels(seed, 9, 9)).resize((width, height)))
    return Image.fromarray(shapes // 4 * 3 + pixels(seed, height, width) // 6)


def frames(encoding, count=3, **options):
    first, *others = (Image.fromarray(pixels(seed, 12, 16)) for seed in range(count))
    return saved(first, encoding, save_all=True, append_images=others, **options)


def of_every_kind():
    """Sound files by name, each 12 high and 16 wide."""
    stills = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000"]
    variants = {
        "progressive JPEG": ("JPEG", {"progressive": True}),
        "lossless WEBP": ("WEBP", {"lossless": True}),
        "LZW TIFF": ("TIFF", {"compression": "tiff_lzw"}),
        "bare JPEG2000": ("JPEG2000", {"no_jp2": True}),
    }
    return {
        **{encoding: image(0, encoding, 12, 16) for encoding in stills},
        **{name: image(0, encoding, 12, 16, **options) for name, (encoding, options) in variants.items()},
        **{f"frames of {name}": frames(name) for name in ("PNG", "WEBP", "GIF", "TIFF", "AVIF", "MPO")},
    }


def with_segment(jpeg, marker, body):
    return jpeg[:2] + bytes((0xFF, marker)) + struct.pack(">H", len(body) + 2) + body + jpeg[2:]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(height, width, stream, *, bits=8, colour=0, extra=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"IDAT", stream) + chunk(b"IEND", b"")
