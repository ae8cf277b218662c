import random
import re
import struct

import pytest
from PIL import Image

from tests.builders import image
from tests.images.helpers import checked, finding, frames, photo, saved, verdict, with_segment

J = image(0, "JPEG", 64, 64)
END = b"\xff\xd9"
DAMAGED = ("image-damaged", "error", "bad-data")
STRAY = ("image-damaged", "warning", "stray-bytes")
PADDED = ("image-damaged", "latent", "stray-bytes")
BAD_METADATA = ("image-damaged", "warning", "bad-metadata")


def with_strays(data):
    return data.replace(b"\xff\xdb", b"\1\2\xff\xdb", 1)


def exif(*entries, values=b""):
    packed = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4) + values


def test_a_cut_that_was_given_an_end_marker_is_damage():
    assert verdict(J[: len(J) // 2] + END) == DAMAGED


def test_a_download_that_left_zeros_is_a_cut():
    assert verdict(J[:-300] + bytes(300)) == ("image-undecodable", "error", "cut")


def test_a_missing_end_marker_is_told_from_a_cut():
    assert finding(J[:-2]).cause == finding(J[:-1]).cause == "no-end-marker"
    assert finding(J[:-3]).cause == "cut"


def test_a_progressive_image_that_stops_between_scans():
    data = image(0, progressive=True)
    data = data[: data.rindex(b"\xff\xc4")]
    assert verdict(data) == ("image-undecodable", "error", "cut")
    assert verdict(data + END) == ("image-damaged", "warning", "missing-scans")


def test_stray_bytes_in_place_of_a_scan_are_lost_data():
    data = image(0, progressive=True)
    assert verdict(data[: data.rindex(b"\xff\xda")] + b"the scan's last bytes" + END)[1] == "error"


def test_stray_bytes_warn_with_each_readers_verdict():
    assert verdict(with_strays(J)) == STRAY
    assert "Pillow and OpenCV still decode it" in finding(with_strays(J)).message


@pytest.mark.parametrize(
    "harmless",
    [
        with_strays,
        lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
        lambda data: with_segment(data.replace(b"JFIF", b"JUNK"), 0xEE, b"Adobe\0d\0\0\0\0\7"),
        lambda data: data.replace(b"\x11\0\x3f\0", b"\x11\0\0\0", 1),
    ],
    ids=["strays", "JFIF version", "Adobe transform", "scan parameters"],
)
def test_a_harmless_warning_is_no_error_and_hides_no_damage(harmless):
    assert harmless(J) != J
    assert verdict(harmless(J)) in (None, STRAY)
    assert verdict(harmless(J[:1500] + J[2000:])) == DAMAGED


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}])
def test_padding_is_told_from_data_left_over(options):
    data = image(0, **options)[:-2]
    assert verdict(data + b"\xff" * 50 + END) is None
    assert verdict(data + bytes(50) + END) == verdict(data + bytes(5000) + END) == PADDED
    assert verdict(data + b"left over" * 5 + END) == DAMAGED


def test_zeros_in_place_of_the_last_blocks_are_not_padding():
    data = saved(photo(0), "JPEG")
    assert verdict(data[:-4098] + bytes(20_000) + END) == DAMAGED


def test_padding_in_every_restart_interval_hides_no_damage():
    data = saved(photo(0), "JPEG", restart_marker_rows=1)
    padded = re.sub(rb"\xff[\xd0-\xd7]", lambda marker: bytes(12) + marker[0], data)
    assert verdict(padded) == PADDED
    assert verdict(padded[:-300] + padded[-200:]) == DAMAGED
    assert verdict(padded.replace(b"\xff\xd3", b"\xff\xd5")) == DAMAGED


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}])
def test_a_blank_picture_may_be_coded_as_zeros(options):
    data = saved(Image.new("RGB", (800, 800), "white"), "JPEG", **options)
    assert bytes(1000) in data
    assert verdict(data) is None


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}])
def test_zeroed_runs_and_lost_packets_are_found(options):
    data, rng = saved(photo(1), "JPEG", quality=90, **options), random.Random(0)
    places = [rng.randrange(len(data) - 4096) for _ in range(100)]
    harmed = [data[:at] + bytes(4096) + data[at + 4096 :] for at in places]
    harmed += [data[:at] + data[at + 1460 :] for at in places]
    assert sum(each.severity == "error" for each in checked(harmed).findings) >= 198


@pytest.mark.parametrize(
    "body",
    [
        b"Exif\0\0",
        b"Exif\0\0XXXXXXXX",
        exif((0x112, 3, 1, 6), (0x11A, 5, 1, 38), values=struct.pack("<II", 1, 0)),
        exif((0x8769, 4, 1, 5000)),
        exif((0x10F, 2, 100, 26)),
        b"http://ns.adobe.com/xap/1.0/\0\xa8",
        b"http://ns.adobe.com/xap/1.0/\0<x>" + bytes(4096) + b"</x>",
    ],
    ids=["empty", "no header", "1/0", "lost directory", "lost value", "not UTF-8", "zeroed"],
)
def test_metadata_is_judged_by_its_bytes(body):
    assert verdict(with_segment(image(0, dpi=(72, 72)), 0xE1, body)) == BAD_METADATA


@pytest.mark.parametrize("encoding", ["PNG", "WEBP"])
def test_metadata_is_judged_in_other_formats_too(encoding):
    assert verdict(image(0, encoding, exif=exif((0x112, 3, 1, 6)))) is None
    assert verdict(image(0, encoding, exif=b"Exif\0\0XXXXXXXX")) == BAD_METADATA


def test_a_fraction_that_means_unknown_passes():
    assert verdict(with_segment(J, 0xE1, exif((0x11A, 5, 1, 26), values=bytes(8)))) is None


def test_a_segment_that_trips_only_pillow_names_it():
    data = with_segment(J, 0xE2, b"ICC_PROFILE\0")
    assert verdict(data) == verdict(data, bulk=True) == ("image-undecodable", "warning", "pillow-refuses")


def test_further_pictures_count_but_an_editor_may_have_dropped_them():
    data = frames("MPO")
    assert verdict(data[:-60] + bytes(20) + data[-40:-30] + END + bytes(28)) == DAMAGED
    assert verdict(data[: data.index(END) + 2]) == BAD_METADATA
