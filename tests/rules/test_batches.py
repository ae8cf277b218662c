import re

import numpy as np
import pytest

from dsguard.frameworks import frameworks
from dsguard.model.finding import unchecked
from tests.rules.scenes import brief, dataset, judged

FRAMEWORKS = [None, *frameworks()]


def recordio(sizes, indexed=False, split="val"):
    frames = 8 + np.asarray(sizes) + -np.asarray(sizes) % 4
    columns = {"size": sizes, "offset": np.cumsum(frames) - frames}
    return dataset(len(sizes), "recordio", split, columns, indexed=indexed)


def test_the_worker_and_the_epoch_of_an_overflow():
    shares = [1100] * 37 + [968] + [1100] * 26
    sizes = np.concatenate([np.full(count, 1100 * 968 * 4 // count - 8) for count in shares])
    (found,) = judged("batch-underfill", recordio(sizes), framework="mxnet", world_size=64, batch_size=1024)
    assert found.severity == "error"
    assert found.message.startswith(
        "worker 37 of 64 gets 968 records, fewer than its batch of 1,024. MXNet stops with "
        "`Check failed: !overflow` after 17 epochs. Use a batch of at most 968, or "
    )


@pytest.mark.parametrize("format", ["recordio", "hdf5", "folder", "tfrecord", "webdataset"])
def test_underfill_needs_no_framework(format):
    data = dataset(50_000, format, "val")
    assert brief(judged("batch-underfill", data, world_size=64, batch_size=1024)) == [("error", None)]
    assert not judged("batch-underfill", data, world_size=32, batch_size=1024)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_following_the_advice_clears_an_underfill(framework):
    random, followed = np.random.default_rng(0), 0
    for _ in range(60):
        count = int(random.integers(20, 400))
        sizes, shards = random.integers(100, 3000, count), random.integers(1, 60, 6).tolist()
        data = [
            recordio(sizes),
            recordio(sizes, indexed=True),
            dataset(count),
            dataset(shards, "webdataset"),
        ][random.integers(4)]
        options = {
            "framework": framework,
            "world_size": int(random.integers(1, 7)),
            "batch_size": int(random.integers(8, 120)),
        }
        for finding in judged("batch-underfill", data, **options):
            for option, pattern in (("batch_size", r"at most (\d+)"), ("world_size", r", or (\d+) ")):
                for number in re.findall(pattern, finding.message):
                    followed += 1
                    assert not judged("batch-underfill", data, **options | {option: int(number)})
    assert followed > 20


@pytest.mark.parametrize(
    ("framework", "drop_last", "severity"),
    [
        ("caffe", False, "warning"),
        ("dali", False, "warning"),
        ("torch", False, "warning"),
        ("torch", True, "error"),
        ("tensorflow", True, "error"),
        (None, False, "error"),
    ],
)
def test_underfill_by_framework(framework, drop_last, severity):
    found = judged("batch-underfill", dataset(5), framework=framework, batch_size=8, drop_last=drop_last)
    assert brief(found) == [(severity, None)]


def test_a_guess_at_the_reader_only_warns():
    data = recordio([100] * 16 + [300] * 16)
    assert brief(judged("batch-underfill", data, world_size=2, batch_size=16)) == [("warning", None)]


def test_no_count_rule_for_weights_or_unread_data():
    assert not judged("batch-underfill", dataset(3, batched=False), batch_size=8)
    assert not judged("batch-underfill", dataset(0, findings=[unchecked("no reader")]), batch_size=8)
    assert brief(judged("batch-underfill", dataset(0))) == [("warning", None)]


def test_a_last_batch_of_one_and_a_better_size():
    (found,) = judged("batch-remainder", dataset(669), batch_size=2)
    assert (found.severity, found.cause) == ("warning", "batch-of-one")
    assert "step 335" in found.message
    assert not judged("batch-remainder", dataset(669), batch_size=int(found.message.split()[-1]))
    assert not judged("batch-remainder", dataset(100), batch_size=32)


@pytest.mark.parametrize("data", [dataset(200), dataset([25] * 8, "webdataset")])
def test_a_last_batch_of_one_in_each_loader_worker(data):
    assert brief(judged("batch-remainder", data, batch_size=8, loader_workers=8)) == [("warning", None)]


def test_wrapping_round_matters_only_for_metrics():
    for split, severity in (("train", "note"), ("test", "warning")):
        (found,) = judged("batch-remainder", dataset(100, split=split), framework="caffe", batch_size=32)
        assert found.severity == severity
        assert "28 are repeated" in found.message


@pytest.mark.parametrize(("framework", "severity"), [(None, "warning"), ("torch", "error")])
def test_ranks_with_unequal_shards(framework, severity):
    (found,) = judged(
        "uneven-ranks", dataset([4, 8], "parquet"), framework=framework, world_size=2, batch_size=2
    )
    assert found.severity == severity
    assert "rank 0 takes 2 steps and rank 1 takes 4" in found.message
    assert "step 3" in found.message


def test_fewer_shards_than_readers():
    (rank,) = judged("uneven-ranks", dataset(50, "webdataset"), world_size=2)
    assert "rank 1 gets nothing" in rank.message
    (worker,) = judged(
        "uneven-ranks", dataset([9] * 4, "webdataset"), framework="torch", world_size=2, loader_workers=4
    )
    assert worker.severity == "error"
    assert "multiple of 8" in worker.message


def test_a_sampler_evens_out_files_that_it_indexes():
    found = judged("uneven-ranks", dataset([4, 8]), framework="torch", world_size=2, batch_size=2)
    assert brief(found) == [("note", None)]
    assert not judged("uneven-ranks", dataset([4, 8]), framework="caffe", world_size=2, batch_size=2)


def test_an_expected_count():
    train, val = dataset(90, split="train"), dataset(10, split="val")
    assert not judged("count-mismatch", train, val, expect_count=90)
    assert [found.dataset for found in judged("count-mismatch", train, val, expect_count=100)] == ["train"]
