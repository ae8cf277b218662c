import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from dsguard import sniff
from dsguard.images import readers, terms
from dsguard.images.check import check
from dsguard.model.columns import Blobs
from tests.builders import image, pixels
from tests.images.helpers import checked, finding, frames, of_every_kind, photo, png, saved, verdict

KINDS = of_every_kind()
every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
@pytest.mark.parametrize("quick", [False, True])
def test_a_sound_image_gives_its_shape_and_no_finding(kind, quick):
    result = checked([KINDS[kind]], quick=quick)
    assert result.findings == []
    assert (result.height[0], result.width[0], result.channels[0], result.bits[0]) == (12, 16, 3, 8)


@every_kind
def test_bytes_after_the_end_are_harmless(kind):
    assert checked([KINDS[kind] + b"trailer" * 9, KINDS[kind] + bytes(100)]).findings == []


def all_frames(data):
    try:
        with Image.open(io.BytesIO(data)) as picture:
            return [
                picture.seek(index) or picture.tobytes() for index in range(getattr(picture, "n_frames", 1))
            ]
    except Exception:
        return None


@every_kind
@pytest.mark.filterwarnings("ignore")
def test_every_cut_that_loses_data_is_found(kind):
    data = KINDS[kind]
    found = {each.record: each for each in checked(data[:size] for size in range(len(data))).findings}
    assert all(all_frames(data[:size]) == all_frames(data) for size in range(len(data)) if size not in found)
    mild = [
        size for size, each in found.items() if (each.rule, each.severity) != ("image-undecodable", "error")
    ]
    # A cut between two frames looks like a file whose writer left out the rest.
    assert len([size for size in mild if size < len(data) - 12]) <= 10
    assert found[len(data) // 2].cause == "cut"


@every_kind
def test_a_quick_check_never_calls_a_head_cut(kind):
    data = KINDS[kind]
    assert checked((data[:size] for size in range(32, len(data))), quick=True).findings == []


@every_kind
def test_size_is_judged_against_the_limit(kind):
    assert verdict(KINDS[kind], max_pixels=12 * 16) is None
    assert verdict(KINDS[kind], max_pixels=12 * 16 - 1) == ("image-oversized", "error", "too-many-pixels")


def test_an_avif_over_pillows_own_limit_is_not_called_damaged(monkeypatch):
    monkeypatch.setattr(readers, "_MOST_AVIF_PIXELS", 100)
    assert verdict(KINDS["AVIF"]) in (None, ("image-undecodable", "warning", "pillow-refuses"))


def test_zeroed_avif_data_is_an_error_though_pillow_decodes_it():
    data = saved(photo(0, 96, 96), "AVIF", quality=90, speed=10)
    harmed = data[:-300] + bytes(200) + data[-100:]
    assert verdict(harmed) == ("image-undecodable", "error", "bad-data")


def test_a_huge_image_is_judged_from_its_header():
    assert "1.2 GB" in finding(png(20_000, 20_000, b"never inflated", bits=1)).message


def test_a_later_page_may_be_the_huge_one():
    data = saved(
        photo(0, 8, 8), "TIFF", save_all=True, append_images=[photo(0, 99, 99)], compression="tiff_lzw"
    )
    assert verdict(data, max_pixels=1000) == ("image-oversized", "error", "too-many-pixels")


def test_what_would_take_too_much_memory_is_unchecked():
    data = bytearray(image(0, "WEBP"))
    struct.pack_into("<HH", data, 26, 13_000, 13_000)
    assert verdict(data) == ("unchecked", "warning", "over-limit")


@pytest.mark.parametrize("encoding", ["PNG", "GIF", "WEBP", "TIFF"])
def test_frames_past_the_limit_are_unchecked(encoding, monkeypatch):
    monkeypatch.setattr(terms, "MAX_FRAMES", 3)
    assert verdict(frames(encoding, 3)) is None
    assert verdict(frames(encoding, 4)) == ("unchecked", "warning", "over-limit")


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>404</html>", "web page"),
        (b"\0\5\x16\7" + bytes(99), "macOS"),
    ],
    ids=["empty", "page", "AppleDouble"],
)
@pytest.mark.parametrize("quick", [False, True])
def test_what_is_no_image_is_called_what_it_is(data, phrase, quick):
    assert verdict(data, quick=quick) == ("image-undecodable", "error", "not-an-image")
    assert phrase in finding(data, quick=quick).message


def test_a_format_that_one_reader_knows_is_a_warning_that_names_the_other():
    assert verdict(image(0, "ICO")) == ("image-undecodable", "warning", "opencv-refuses")


def test_damage_in_a_later_page_counts():
    data = bytearray(frames("TIFF", compression="tiff_adobe_deflate"))
    at = data.rindex(b"\x78\x9c")
    data[at + 2 : at + 200] = bytes(198)
    assert verdict(data) == ("image-undecodable", "error", "bad-data")


def test_tiff_that_opencv_fills_in_is_still_an_error():
    data = bytearray(saved(photo(0), "TIFF", compression="tiff_lzw"))
    data[9000:13096] = bytes(4096)
    assert verdict(data) == ("image-undecodable", "error", "bad-data")


@pytest.mark.parametrize(
    ("mode", "encoding", "options", "expected"),
    [
        ("L", "JPEG", {}, (1, 8)),
        ("CMYK", "JPEG", {}, (4, 8)),
        ("1", "PNG", {}, (1, 1)),
        ("LA", "PNG", {}, (2, 8)),
        ("I;16", "PNG", {}, (1, 16)),
        ("P", "PNG", {"bits": 4}, (3, 8)),
        ("P", "PNG", {"transparency": 0}, (4, 8)),
        ("L", "BMP", {}, (1, 8)),
        ("P", "BMP", {}, (3, 8)),
        ("P", "TIFF", {}, (3, 8)),
        ("F", "TIFF", {}, (1, 32)),
        ("RGBA", "WEBP", {}, (4, 8)),
        ("RGBA", "AVIF", {}, (4, 8)),
        ("1", "PPM", {}, (1, 1)),
    ],
)
def test_channels_and_bits(mode, encoding, options, expected):
    picture = Image.fromarray(pixels(0, channels=4 if "A" in mode else 3))
    result = checked(
        [saved((picture.convert("L") if mode == "I;16" else picture).convert(mode), encoding, **options)]
    )
    assert (result.channels[0], result.bits[0], result.findings) == (*expected, [])


def test_findings_and_the_callback_name_the_row():
    told = []
    blobs = Blobs.of([image(0), b"junk", image(1, "PNG")])
    result = check(blobs, max_pixels=9999, quick=False, bulk=False, before=told.append)
    assert (told, [each.record for each in result.findings]) == ([0, 1, 2], [1])
    assert np.array(sniff.ENCODINGS)[result.encoding].tolist() == ["JPEG", "", "PNG"]


def test_libraries_print_nothing_and_a_tolerant_host_changes_nothing(capfd, monkeypatch):
    harmed = [data[:150] + bytes(100) + data[250:] for data in KINDS.values()]
    expected = checked(harmed).findings
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert checked(harmed).findings == expected
    assert capfd.readouterr() == ("", "")


def test_sound_jpeg_and_png_need_no_heavy_import():
    program = f"""
import sys
from dsguard.images.check import check
from dsguard.model.columns import Blobs
blobs = Blobs.of({[image(0), png(1, 1, zlib.compress(bytes(2)))]})
print(check(blobs, max_pixels=9999, quick=False, bulk=False, before=int).findings)
print(sys.modules.keys() & {{"PIL", "cv2", "numba"}})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["[]", "set()"]
