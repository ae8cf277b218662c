"""Records tell folds from shards, and a whole from a split that leaks."""

import numpy as np
import pytest

import dsguard
from tests.builders import image_folder, put

ROWS = np.random.default_rng(0).random((31, 64))


def leaks(report):
    return sum(finding.rule == "split-leak" for finding in report.findings)


def scanned(folder, **files):
    for name, rows in files.items():
        np.save(folder / name, ROWS[list(rows)])
    return dsguard.scan(folder, jobs=1)


def test_numbered_folds_are_compared_within_themselves(tmp_path):
    files = {f"val_{k}": range(k, 30, 3) for k in range(3)}
    files |= {f"train_{k}": [row for row in range(30) if row % 3 != k or row == 2] for k in range(3)}
    report = scanned(tmp_path, **files)
    assert {dataset.split for dataset in report.datasets} >= {"fold0-train", "fold2-val"}
    assert [(f.rule, f.file, f.record) for f in report.findings] == [
        ("split-leak", str(tmp_path / "val_2.npy"), 0)
    ]


@pytest.mark.parametrize(
    ("train_1", "val_0", "val_1", "count"),
    [
        (range(10, 20), [10, 21, 22], [23, 24, 25], 1),
        (range(10, 20), [10, 11, 12], [0, 1, 2], 6),
        (range(10), [0, 21, 22], [0, 21, 22], 2),
    ],
)
def test_leaks_between_shards_are_found(tmp_path, train_1, val_0, val_1, count):
    report = scanned(tmp_path, train_0=range(10), train_1=train_1, val_0=val_0, val_1=val_1)
    assert (len(report.datasets), leaks(report)) == (2, count)


@pytest.mark.parametrize(("trained", "count"), [(range(8), 0), (range(9), 1), (range(3), 2)])
def test_a_whole_beside_its_pieces_is_no_split(tmp_path, trained, count):
    image_folder(tmp_path, 10, ["images"])
    for name, rows in {"train": range(10), "train_split": trained, "val_split": [8, 9]}.items():
        put(tmp_path / f"{name}.csv", "path,label\n" + "".join(f"images/{n:03}.jpg,{n % 2}\n" for n in rows))
    assert leaks(dsguard.scan(tmp_path, jobs=1)) == count


def test_folds_that_source_lists_join_do_leak(tmp_path):
    for split in "train", "val":
        put(tmp_path / f"{split}.txt", f"{split}_0.npy\n{split}_1.npy\n")
    halves = range(10), range(10, 20)
    assert (
        leaks(scanned(tmp_path, train_0=halves[0], val_0=halves[1], train_1=halves[1], val_1=halves[0])) == 20
    )


def test_dropping_leaks_does_not_empty_the_folds(tmp_path):
    (folder := tmp_path / "folds").mkdir()
    files = {f"val_{k}": range(k, 30, 3) for k in range(3)}
    scanned(folder, **files, **{f"train_{k}": [row for row in range(30) if row % 3 != k] for k in range(3)})
    with pytest.raises(dsguard.RefusedError, match="--separate"):
        dsguard.shard(folder, drop=["split-leak"], jobs=1)
    assert dsguard.shard(folder, drop=["split-leak"], separate=True, jobs=1).records == 90
