"""Files are joined only if they are shards of one dataset."""

import os

import numpy as np
import pytest

import dsguard
from dsguard.sharding import engine, overlap
from scripts.benchmarks.inputs import write_recordio

ROWS = np.random.default_rng(0).random((600, 8))


def saved(top, **files):
    for name, rows in files.items():
        (path := top / "data" / name.replace("__", "/")).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, ROWS[rows])
    return top / "data"


def folds(count, train="train_{}", val="val_{}"):
    rows = np.random.default_rng(1).permutation(len(ROWS))
    files = {train.format(k): rows[rows % count != k] for k in range(count)}
    return files | {val.format(k): rows[rows % count == k] for k in range(count) if val}


@pytest.mark.parametrize("files", [folds(2), folds(5), folds(3, "run{}__train", "run{}__val")])
def test_folds_are_not_joined(tmp_path, files):
    with pytest.raises(dsguard.RefusedError, match="every held-out record into training"):
        dsguard.shard(saved(tmp_path, **files), ignore="duplicate", jobs=1)
    assert os.listdir(tmp_path) == ["data"]


def test_recordio_folds_that_number_their_records_anew_are_not_joined(tmp_path):
    for name, rows in folds(2).items():
        write_recordio(tmp_path / f"{name}.rec", [(ROWS[row].tobytes(), 0) for row in rows])
    with pytest.raises(dsguard.RefusedError, match="every held-out record into training"):
        dsguard.shard(tmp_path, jobs=1)


def test_overlapping_files_are_joined_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(overlap, "SAMPLE", 100)
    folder = saved(tmp_path, **folds(3, val=None))
    with pytest.raises(dsguard.RefusedError, match=r"about \d\d% of its records are also in .*train_\d.npy"):
        dsguard.shard(folder, shuffle=True, shards=2, jobs=1)
    assert dsguard.shard(folder, output=tmp_path / "a", drop="duplicate", jobs=1).records == 600
    assert dsguard.shard(folder, output=tmp_path / "b", ignore="duplicate", jobs=1).records == 1200


@pytest.mark.parametrize("lose_samples", [False, True])
def test_a_resumed_run_refuses_too(tmp_path, monkeypatch, lose_samples):
    def interrupt(found):
        raise dsguard.UnfinishedError("interrupted")

    folder = saved(tmp_path, **folds(2))
    with monkeypatch.context() as patch:
        patch.setattr(engine, "changed_files", interrupt)
        with pytest.raises(dsguard.UnfinishedError):
            dsguard.shard(folder, jobs=1)
    for path in list(tmp_path.rglob("*.sample")) * lose_samples:
        path.unlink()
    with pytest.raises(dsguard.RefusedError, match="folds"):
        dsguard.shard(folder, jobs=1)


@pytest.mark.parametrize(("values", "files", "rows"), [(3, 2, 99), (40, 9, 20), (200, 2, 300), (600, 30, 60)])
def test_records_that_repeat_by_nature_are_no_overlap(values, files, rows):
    for seed in range(20):
        drawn = np.random.default_rng(seed).integers(1, values + 1, (files, rows), np.uint64)
        assert overlap._most_repeated(list(drawn)) is None


def test_shards_with_some_repeats_and_leaks_are_joined(tmp_path):
    files = {"train_0": range(200), "train_1": range(170, 400), "val_0": range(390, 500), "val_1": [0, 599]}
    assert dsguard.shard(saved(tmp_path, **files), jobs=1).records == 542
