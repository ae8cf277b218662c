import contextlib
import os
import random
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from dsguard import sniff
from dsguard.images import pixels, readers
from dsguard.images.encodings import header_of, inspect
from dsguard.images.terms import DamageError, LimitError
from tests.builders import image
from tests.images.helpers import checked, of_every_kind

INPUTS = int(os.environ.get("DSGUARD_FUZZ", "200"))
MAX_PIXELS = 1 << 20
EXIF = b"Exif\0\0II*\0\x08\0\0\0\1\0\x1a\1\5\0\1\0\0\0\x1a\0\0\0\0\0\0\0H\0\0\0\1\0\0\0"
RUNS = b"BM\0\0\0\0\0\0\0\0\x3e\0\0\0(\0\0\0\4\0\0\0\2\0\0\0\1\0\x08\0\1" + bytes(15) + b"\2" + bytes(15)
ORIGINALS = {
    **of_every_kind(),
    **{f"{name} with EXIF": image(0, name, 8, 8, exif=EXIF) for name in ("JPEG", "PNG", "WEBP")},
    "BMP of runs": RUNS + b"\4\1\0\0\0\4\0\1\0\1\0\1",
    "text PPM": b"P2 # comment\n2 2\n255\n1 2 3 4\n",
}


def mutate(rng, original):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([40, 300, len(data)])) + 1)
        new = rng.choice([b"", b"\0", b"\1", b"\xff", b"\xff" * 4, bytes(4), bytes(40), rng.randbytes(1)])
        data[at : at + rng.choice([len(new), len(new), 1, len(data)])] = new
    return bytes(with_right_checksums(data) if data.startswith(b"\x89PNG") and rng.random() < 0.8 else data)


def with_right_checksums(png):
    at = 8
    while (end := at + 8 + int.from_bytes(png[at : at + 4])) + 4 <= len(png):
        png[end : end + 4] = zlib.crc32(png[at + 4 : end]).to_bytes(4)
        at = end + 4
    return png


@pytest.mark.parametrize(
    "encoding", sorted({sniff.ENCODINGS[sniff.encoding_of(d)] for d in ORIGINALS.values()})
)
def test_any_bytes_get_a_verdict(encoding):
    rng = random.Random(encoding)
    originals = [data for data in ORIGINALS.values() if sniff.ENCODINGS[sniff.encoding_of(data)] == encoding]
    assert checked(originals).findings == []
    for number in range(INPUTS):
        data = mutate(rng, rng.choice(originals))
        # The libraries are slow, so in a long run most inputs go through our parsers alone.
        if number < 200 or number % 50 == 0:
            check_in_full(data, encoding)
        elif name := sniff.ENCODINGS[sniff.encoding_of(data)]:
            with contextlib.suppress(DamageError, LimitError):
                header = header_of(data, name)
                if header.height * header.width <= MAX_PIXELS:
                    inspect(data, name, header)


def check_in_full(data, encoding):
    assert len(checked([data], max_pixels=MAX_PIXELS, quick=True).findings) <= 1
    findings = checked([data], max_pixels=MAX_PIXELS).findings
    assert len(findings) <= 1
    assert all(each.cause and each.message.isprintable() for each in findings)
    if encoding in ("JPEG", "PNG") and not findings:
        assert readers.try_pillow(data, MAX_PIXELS).refusal == readers.try_opencv(data).refusal == "", data
    with contextlib.suppress(ValueError):
        assert pixels.resize(data, 2, 3, max_pixels=MAX_PIXELS).shape == (2, 3, 3)


def test_the_jpeg_kernel_accepts_nothing_that_a_library_objects_to():
    script = Path(__file__).parents[2] / "scripts" / "fuzz-jpeg"
    run = subprocess.run([sys.executable, script, "3000"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
