import io

import numpy as np
import pytest
from PIL import Image

from dsguard.images import pixels
from tests import builders
from tests.images.helpers import of_every_kind, photo, png, saved

KINDS = of_every_kind()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (5, 7)])
def test_png_keeps_every_value(channels, size):
    array = builders.pixels(0, *size, channels).reshape(*size, channels)
    assert np.array_equal(pixels.decode(pixels.encode(array, "PNG")), array)
    assert pixels.resize_array(array, 3, 9).shape == (3, 9, channels)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_resized_and_has_a_thumbnail(kind):
    resized = pixels.resize(memoryview(KINDS[kind]), 5, 7)
    assert (resized.shape, resized.dtype) == ((5, 7, 3), np.uint8)
    assert Image.open(io.BytesIO(pixels.thumbnail(KINDS[kind], side=8))).size == (8, 6)


@pytest.mark.parametrize("encoding", ["PNG", "ICO"])
def test_colours_come_in_rgb_order(encoding):
    assert pixels.resize(saved(Image.new("RGB", (16, 16), "red"), encoding), 1, 1).tolist() == [[[255, 0, 0]]]


def test_sixteen_bits_are_scaled_and_not_clipped():
    data = saved(Image.fromarray(np.full((4, 4), 0x8000, np.uint16)), "PNG")
    assert pixels.resize(data, 1, 1).tolist() == [[[128, 128, 128]]]


def test_a_picture_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 3
    data = saved(Image.linear_gradient("L"), "JPEG", exif=exif)
    top, bottom = pixels.resize(data, 2, 1)[:, 0, 0]
    assert top > bottom


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (builders.cut(builders.image(0, "PNG")), "cut off"),
        (png(30_000, 30_000, b""), "limit"),
    ],
    ids=["empty", "cut", "bomb"],
)
def test_what_does_not_decode_says_why(data, reason):
    with pytest.raises(ValueError, match=reason):
        pixels.resize(data, 4, 4)


def test_a_thumbnail_shows_what_is_left_of_a_cut_image():
    shown = np.asarray(Image.open(io.BytesIO(pixels.thumbnail(builders.cut(saved(photo(0), "JPEG"))))))
    assert shown[0].std() > 10 > shown[-1].std()
    assert pixels.thumbnail(b"junk") is pixels.thumbnail(png(30_000, 30_000, b"")) is None
