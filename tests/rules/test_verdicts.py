import numpy as np
import pytest

from dsguard.frameworks import frameworks
from dsguard.model.finding import Finding
from dsguard.sniff import ENCODINGS
from tests.rules.scenes import brief, dataset, judged


def images(count=3, format="lmdb", findings=(), **columns):
    usual = {"height": 64, "width": 64, "channels": 3, "bits": 8, "encoding": ENCODINGS.index("JPEG")}
    return dataset(
        count,
        format,
        None,
        {name: np.full(count, value) for name, value in usual.items()} | columns,
        findings,
    )


def failing(rule, data, **options):
    return {
        name
        for name in frameworks()
        if any(f.severity == "error" for f in judged(rule, data, framework=name, **options))
    }


@pytest.mark.parametrize(
    ("encoding", "refusers"),
    [("GIF", {"mxnet", "caffe", "dali"}), ("WebP", {"mxnet"}), ("TIFF", {"tensorflow"}), ("PNG", set())],
)
def test_formats_that_a_framework_cannot_decode(encoding, refusers):
    data = images(encoding=[1, ENCODINGS.index(encoding), 1])
    assert failing("image-undecodable", data) == refusers
    assert not judged("image-undecodable", data)


@pytest.mark.parametrize(
    ("cause", "refusers"),
    [
        ("no-iend", {"tensorflow", "mxnet", "caffe", "dali"}),
        ("no-end-marker", {"torch", "tensorflow", "dali"}),
        ("stray-bytes", {"dali"}),
    ],
)
def test_flaws_that_only_some_decoders_mind(cause, refusers):
    data = images(findings=[Finding("image-damaged", "warning", "flawed", record=1, cause=cause)])
    assert failing("image-damaged", data) == refusers


def test_a_latent_finding_needs_a_framework_that_fails():
    data = dataset(3, "list", findings=[Finding("list-syntax", "latent", "tab", cause="tab-separator")])
    assert not judged("list-syntax", data) + judged("list-syntax", data, framework="torch")
    assert failing("list-syntax", data) == {"caffe"}


def test_a_misnamed_bmp():
    misnamed = [Finding("image-format-mismatch", "warning", "is BMP", record=0)]
    data = images(findings=misnamed, encoding=[ENCODINGS.index("BMP"), 1, 1])
    assert failing("image-format-mismatch", data) == {"tensorflow"}


def test_the_pixel_limit_is_pillows_unless_given():
    huge = [Finding("image-oversized", "error", "huge", record=0, cause="too-many-pixels")]
    data = images(1, findings=huge, height=[20_000], width=[20_000])
    assert failing("image-oversized", data) == {"torch", "tensorflow", "dali"}
    assert failing("image-oversized", data, max_pixels=10**6) == set(frameworks())


def test_an_image_under_the_crop():
    data = images(height=[300, 100, 300], width=[300, 300, 227])
    assert brief(judged("shape-mismatch", data, crop=227)) == [("warning", 1)]
    assert failing("shape-mismatch", data, crop=227) == {"caffe"}
    assert not judged("shape-mismatch", data)


def test_odd_channels():
    assert brief(judged("image-mode", images(channels=[3, 1, 3]))) == [("warning", 1)]
    assert not judged("image-mode", images(channels=[1, 1, 1], bits=[1, 8, 8]))
    assert brief(judged("image-mode", images(4000, channels=[1, 3] * 2000))) == [("warning", None)]


def test_odd_forms():
    forms = {1: "data (3, 8, 8), label", 2: "data (3, 8, 9), label", 3: "data (3, 8, 8)"}
    data = dataset(5, "lmdb", columns={"form": [1, 2, 1, 3, 1]}, forms=forms)
    shape, field = judged("shape-mismatch", data)
    assert brief([shape, field]) == [("warning", 1), ("warning", 3)]
    assert field.message.startswith("lacks label")
    assert "caffe" in failing("shape-mismatch", data)


def test_records_of_many_lengths_are_not_each_a_fault():
    data = dataset(
        9, "tfrecord", columns={"form": np.arange(1, 10)}, forms={n: f"ids ({n},)" for n in range(1, 10)}
    )
    assert brief(judged("shape-mismatch", data, framework="tensorflow")) == [("warning", None)]


def test_traits():
    data = dataset(3, "lmdb", traits={"lmdb-1.0": "is an LMDB 1.0 file"})
    assert failing("unsupported", data) == {"caffe", "dali"}
    assert not judged("unsupported", data)
