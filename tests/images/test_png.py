import zlib

import pytest

from dsguard.images.encodings import png_rows
from tests.builders import image
from tests.images.helpers import checked, chunk, finding, frames, png, verdict

P = image(0, "PNG", 64, 64)
ROWS = b"\0abcd" * 4


def flipped(data, at):
    harmed = bytearray(data)
    harmed[at] ^= 1
    return bytes(harmed)


def test_a_bad_checksum_is_an_error_though_pillow_passes_it():
    assert verdict(flipped(P, -13)) == ("image-undecodable", "error", "bad-crc")
    assert "OpenCV fails on it, though Pillow decodes it" in finding(flipped(P, -13)).message


def test_frame_data_cannot_stand_in_for_the_picture():
    header = png(4, 4, b"")[:33]
    data = header + chunk(b"fdAT", bytes(4) + zlib.compress(ROWS)) + chunk(b"IEND", b"")
    assert "belongs to no frame" in finding(data).message


def test_a_missing_end_chunk_warns_and_names_the_reader():
    assert verdict(P[:-12]) == ("image-undecodable", "warning", "no-iend")
    assert "OpenCV fails" in finding(P[:-12]).message


@pytest.mark.parametrize(
    "data", [image(0, "PNG", 6, 6, dpi=(72, 72)), frames("PNG", 2)], ids=["still", "APNG"]
)
def test_every_flipped_byte_is_found(data):
    assert len(checked(flipped(data, at) for at in range(len(data))).findings) == len(data)


@pytest.mark.parametrize(
    ("stream", "phrase"),
    [
        (zlib.compress(ROWS[:10]), "only 50%"),
        (zlib.compress(ROWS * 2), "left over"),
        (zlib.compress(bytes(20_000_000)), "left over"),
        (zlib.compress(ROWS[:15] + b"\5abcd"), "invalid filter"),
        (flipped(zlib.compress(ROWS), -1), "does not inflate"),
        (zlib.compress(ROWS)[:-6], "stops short"),
    ],
    ids=["short", "long", "bomb", "filter", "Adler-32", "unfinished"],
)
@pytest.mark.parametrize("in_steps", [False, True])
def test_damage_behind_good_checksums(stream, phrase, in_steps, monkeypatch):
    if in_steps:
        monkeypatch.setattr(png_rows, "_STEP", 3)
    assert verdict(png(4, 4, zlib.compress(ROWS))) is None
    found = finding(png(4, 4, stream))
    assert (found.severity, found.cause) == ("error", "bad-data")
    assert phrase in found.message


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (chunk(b"zTXt", b"key\0\0" + zlib.compress(bytes(2 << 20))), "pillow-refuses"),
        (chunk(b"NEWS", b""), "opencv-refuses"),
        (flipped(chunk(b"tEXt", b"key\0value"), -1), "bad-metadata"),
    ],
    ids=["long text", "unknown critical chunk", "text checksum"],
)
def test_whole_pixels_that_one_reader_refuses_are_a_warning(extra, cause):
    assert verdict(png(4, 4, zlib.compress(ROWS), extra=extra)) == ("image-undecodable", "warning", cause)
