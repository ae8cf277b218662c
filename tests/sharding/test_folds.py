"""Numbered files are not joined if they are folds."""

import os

import numpy as np
import pytest

import dsguard
from dsguard.sharding import engine
from dsguard.sharding import folds as folding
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


def test_folds_whose_arrays_are_named_after_the_split_are_not_joined(tmp_path):
    for name, rows in folds(2).items():
        np.savez(tmp_path / name, **{f"x_{name[:-2]}": ROWS[rows], f"y_{name[:-2]}": rows % 3})
    with pytest.raises(dsguard.RefusedError, match="every held-out record into training"):
        dsguard.shard(tmp_path, jobs=1)


def test_a_sample_is_enough_to_tell(tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "SAMPLE", 1)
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


@pytest.mark.parametrize("drop_bad", [False, True])
def test_a_copied_training_file_beside_shards_of_validation_is_joined(tmp_path, drop_bad):
    files = {"train_0": range(550), "train_1": range(550), "val_0": range(550, 575), "val_1": range(575, 600)}
    assert dsguard.shard(saved(tmp_path, **files), drop_bad=drop_bad, jobs=1).records == 1150


@pytest.mark.parametrize("most", [1, folding.MOST_SAMPLED])
def test_copies_are_joined_although_the_sample_may_miss_a_small_split(tmp_path, monkeypatch, most):
    monkeypatch.setattr(folding, "SAMPLE", 1)
    monkeypatch.setattr(folding, "MOST_SAMPLED", most)
    for row in range(595, 600):
        files = {"train_0": range(595), "train_1": range(595), "val_0": [row], "val_1": [row]}
        assert dsguard.shard(saved(tmp_path / str(row), **files), jobs=1).records == 1192


def test_folds_that_hold_out_a_single_record_are_not_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "SAMPLE", 1)
    files = {"train_0": range(1, 600), "train_1": range(599), "val_0": [0], "val_1": [599]}
    with pytest.raises(dsguard.RefusedError, match="folds"):
        dsguard.shard(saved(tmp_path, **files), jobs=1)


def test_dropping_duplicates_does_not_hide_folds(tmp_path):
    folder = saved(tmp_path, **folds(3, "run{}__train", "run{}__val"))
    with pytest.raises(dsguard.RefusedError, match="folds"):
        dsguard.shard(folder, drop=["duplicate"], jobs=1)


def test_shards_with_some_repeats_and_leaks_are_joined(tmp_path):
    files = {"train_0": range(200), "train_1": range(170, 400), "val_0": range(390, 500), "val_1": [0, 599]}
    assert dsguard.shard(saved(tmp_path, **files), jobs=1).records == 542
