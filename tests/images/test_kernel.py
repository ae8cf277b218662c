import subprocess
import sys

import cv2
import numpy as np
import pytest

from dsguard.images.kernel.records import SOUND
from dsguard.images.kernel.screen import screen
from dsguard.model.columns import Blobs
from tests.builders import image, pixels
from tests.images.helpers import checked, of_every_kind, photo, saved, with_segment


def accepted(images):
    return (screen(Blobs.of(images), headers_only=False)["outcome"] == SOUND).tolist()


def usual_jpegs():
    codings = [{}, {"optimize": True}, {"progressive": True}]
    made = [
        saved(photo(seed, 9 + 23 * seed, 70).convert(mode), "JPEG", quality=quality, **coding, **restarts)
        for seed, (mode, quality) in enumerate([("RGB", 30), ("RGB", 100), ("L", 90), ("CMYK", 75)])
        for coding in codings
        for restarts in ({}, {"restart_marker_blocks": 1}, {"restart_marker_rows": 2})
    ]
    for sampling in (0x111111, 0x211111, 0x121111, 0x221111, 0x411111):
        made.append(
            cv2.imencode(".jpg", pixels(0, 37, 51), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling])[1].tobytes()
        )
    return made


def test_usual_jpegs_take_the_fast_path():
    assert all(accepted(usual_jpegs()))


def test_damage_in_one_lane_leaves_the_others_alone():
    mixed = [each for data in usual_jpegs() for each in (data, data[:-30] + b"\xff\xd9", data[:-2])]
    assert accepted(mixed) == [True, False, False] * (len(mixed) // 3)


@pytest.mark.parametrize("quick", [False, True])
def test_results_do_not_depend_on_the_path(quick):
    images = [*usual_jpegs(), *of_every_kind().values(), with_segment(image(0), 0xE1, b"Exif\0\0junk"), b""]
    images += [data[: len(data) // 2] for data in images]
    slow, fast = (checked(images, max_pixels=5000, quick=quick, bulk=bulk) for bulk in (False, True))
    assert fast.findings == slow.findings
    for column in ("encoding", "height", "width", "channels", "bits"):
        assert np.array_equal(getattr(fast, column), getattr(slow, column))


def test_a_blob_outside_its_buffer_is_refused():
    blobs = Blobs.of([image(0)])
    with pytest.raises(IndexError):
        screen(Blobs(blobs.buffer[:-1], blobs.starts, blobs.sizes), headers_only=False)


def test_another_process_loads_the_kernel_without_compiling():
    assert accepted([image(0)]) == [True]
    program = f"""
from dsguard.images.kernel import markers, screen
screen.screen(screen.Blobs.of([{image(0)}]), headers_only=False)
print(markers.advance.signatures)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
