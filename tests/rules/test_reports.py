"""Public bug reports, rebuilt as files."""

import struct

import h5py
import numpy as np

import dsguard
from tests.builders import found, image, put


def test_mxnet_12240_a_share_under_the_batch(tmp_path):
    record = struct.pack("<II", 0xCED7230A, 24) + bytes(24)
    report = dsguard.scan(
        put(tmp_path / "val.rec", record * 50_000), world_size=64, batch_size=1024, quick=True
    )
    (finding,) = [finding for finding in report.findings if finding.rule == "batch-underfill"]
    assert finding.severity == "error"
    assert "of 64 gets 781 records" in finding.message
    assert "`Check failed: !overflow` after 3 epochs" in finding.message


def test_caffe_1322_the_loss_jumps_at_each_file(tmp_path):
    random = np.random.default_rng(0)
    for index in range(3):
        with h5py.File(tmp_path / f"train_{index}.h5", "w") as file:
            file["data"] = random.random((600, 1, 8, 8), np.float32)
            file["label"] = random.normal(index / 2, 1, (600, 9)).astype(np.float32)
    report = dsguard.scan(tmp_path, framework="caffe", jobs=1)
    assert found(report) == [("unshuffled", None)]
    assert "its shards differ" in report.findings[0].message


def test_test_images_that_are_copies_of_training_images(tmp_path):
    for index in range(4):
        put(tmp_path / "train" / "ab"[index % 2] / f"{index}.png", image(index, "PNG"))
    put(tmp_path / "test/a/8.png", image(8, "PNG"))
    put(tmp_path / "test/b/9.png", image(0, "PNG"))
    (leak,) = dsguard.scan(tmp_path, jobs=1).findings
    assert (leak.rule, leak.key) == ("split-leak", "b/9.png")
    assert "a/0.png" in leak.message
    assert "b here and a there" in leak.message


def test_caffe_a_file_that_overflows_the_host_allocation(tmp_path):
    with h5py.File(tmp_path / "train.h5", "w") as file:
        file.create_dataset("data", (660, 1, 1000, 1000), "f4", chunks=(1, 1, 1000, 1000))
    report = dsguard.scan(tmp_path, framework="caffe", memory=2 * 10**9, quick=True, jobs=1)
    (finding,) = [finding for finding in report.findings if finding.rule == "memory-budget"]
    assert "2.64 GB" in finding.message
    assert "--max-bytes" in finding.fix


def test_caffe_a_blob_just_over_int_max(tmp_path):
    with h5py.File(tmp_path / "train.h5", "w") as file:
        file.create_dataset("data", (53_688, 1, 200, 200), "f4", chunks=(1, 1, 200, 200))
    report = dsguard.scan(tmp_path, quick=True, jobs=1)
    (finding,) = [finding for finding in report.findings if finding.rule == "array-oversized"]
    assert "at most 53,687 rows" in finding.message
    assert finding.fix.startswith("dsguard shard")
