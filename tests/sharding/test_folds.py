"""Numbered files are not joined if they are folds."""

import os

import numpy as np
import pytest

import dsguard
from dsguard.sharding import engine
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
    return files | {val.format(k): rows[rows % count == k] for k in range(count)}


@pytest.mark.parametrize("files", [folds(2), folds(5), folds(3, "run{}__train", "run{}__val")])
def test_folds_are_not_joined(tmp_path, files):
    with pytest.raises(dsguard.RefusedError, match="every held-out record into training"):
        dsguard.shard(saved(tmp_path, **files), jobs=1)
    assert os.listdir(tmp_path) == ["data"]


def test_recordio_folds_that_number_their_records_anew_are_not_joined(tmp_path):
    for name, rows in folds(2).items():
        write_recordio(tmp_path / f"{name}.rec", [(ROWS[row].tobytes(), 0) for row in rows])
    with pytest.raises(dsguard.RefusedError, match="every held-out record into training"):
        dsguard.shard(tmp_path, jobs=1)


def test_a_sample_is_enough_to_tell(tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.sharding.folds.SAMPLE", 1)
    with pytest.raises(dsguard.RefusedError, match="folds"):
        dsguard.shard(saved(tmp_path, **folds(3)), shuffle=True, shards=2, jobs=1)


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


def test_plain_copies_are_joined(tmp_path):
    files = {"train_0": range(200), "train_1": range(200), "val_0": range(200, 250), "val_1": range(200, 250)}
    assert dsguard.shard(saved(tmp_path, **files), jobs=1).records == 500


def test_shards_with_some_repeats_and_leaks_are_joined(tmp_path):
    files = {"train_0": range(200), "train_1": range(170, 400), "val_0": range(390, 500), "val_1": [0, 599]}
    assert dsguard.shard(saved(tmp_path, **files), jobs=1).records == 542
