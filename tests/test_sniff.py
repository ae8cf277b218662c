import gzip

import numpy as np
import pytest

from dsguard import sniff
from dsguard.model.columns import Blobs
from tests.builders import image

SAVED_AS = {
    "JPEG": "JPEG",
    "PNG": "PNG",
    "WebP": "WEBP",
    "BMP": "BMP",
    "GIF": "GIF",
    "TIFF": "TIFF",
    "PNM": "PPM",
    "AVIF": "AVIF",
    "JPEG 2000": "JPEG2000",
}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 174000000\n"


@pytest.mark.parametrize("name", SAVED_AS)
def test_content_and_suffix_name_the_same_encoding(name):
    encoding = sniff.encoding_of(image(0, SAVED_AS[name]))
    assert sniff.ENCODINGS[encoding] == name
    assert sniff.encoding_named("a.b/c" + sniff.suffix_of(encoding).upper()) == encoding


@pytest.mark.parametrize("text", [b"BMW 3 series, a car from Munich", b"P1 is a label", b"II", b"MM", b""])
def test_text_is_no_image(text):
    assert sniff.encoding_of(text) == 0


def test_a_column_gets_the_answers_of_its_values():
    whole = [image(0, saved) for saved in SAVED_AS.values()]
    whole += [b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", b"\xff\x0a\x10", b"\xff\x4f\xff\x51", b"MM\0+"]
    values = [data[:length] for data in whole for length in range(40)] + whole
    values += [np.random.default_rng(seed).bytes(20) for seed in range(200)]
    assert sniff.encodings_of(Blobs.of(values)).tolist() == [sniff.encoding_of(value) for value in values]
    assert sniff.encodings_of(Blobs.of([None, b""])).tolist() == [0, 0]
    assert sniff.encodings_of(Blobs.of([])).tolist() == []


@pytest.mark.parametrize(
    ("data", "phrase", "placeholder"),
    [
        (b"", "is empty", True),
        (bytes(5000), "holds only zeros (5 kB)", True),
        (POINTER, "is a Git LFS pointer to 174 MB; run `git lfs pull`", True),
        (b"\n<!DOCTYPE html><title> 404 &amp;\n\x1b</title>", 'is a web page titled "404 & \\x1b"', True),
        (b"<html>404</html>", "is a web page", True),
        (b"\0\5\x16\7" + bytes(4092), "is a macOS metadata file (AppleDouble)", False),
        (b"\0\0\0\1Bud1", "is a macOS Finder file (.DS_Store)", False),
        (gzip.compress(b"a"), "is gzip data", False),
        (image(0, "PNG"), "is a PNG image", False),
        (image(0, "PNG").replace(b"\r\n", b"\n"), "is a PNG image with a damaged signature", False),
        (b'{"error": "denied"}', 'is text that begins "{"error": "denied"}"', False),
        (b"\1\2\3", "is 3 bytes of unknown data that begins 01 02 03", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_are_called_what_they_are(data, phrase, placeholder):
    assert sniff.describe(data, len(data)) == phrase
    assert sniff.is_placeholder(data) == placeholder
