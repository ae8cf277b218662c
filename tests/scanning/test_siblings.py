import pytest

from dsguard.model.parts import Part
from dsguard.scanning import siblings


def grouped(names, signatures=None):
    parts = [Part("hdf5", name, signature=(signatures or {}).get(name, "same")) for name in names.split()]
    return list(siblings.group(parts))


@pytest.mark.parametrize(
    "names",
    [
        "train_001.h5 train_002.h5",
        "part1.h5 part2.h5 part3.h5 part4.h5 part5.h5 part6.h5 part7.h5 part10.h5",
        "000000.tar.gz 000001.tar.gz",
        "train.tfrecord-00000-of-00002 train.tfrecord-00001-of-00002",
        "train-00000-of-00002-0123456789abcdef.parquet train-00001-of-00002-fedcba9876543210.parquet",
        "db_0_lmdb db_1_lmdb",
    ],
)
def test_shards_are_one_dataset_in_natural_order(names):
    (group,) = grouped(" ".join(reversed(names.split())))
    assert [part.path for part in group.parts] == names.split()


@pytest.mark.parametrize(
    "names",
    [
        "train_0.h5 val_0.h5",
        "fold1.h5 fold2.h5",
        "cifar10.h5 cifar100.h5",
        "x_32.h5 x_64.h5",
        "a/0.h5 b/1.h5",
    ],
)
def test_splits_folds_and_variants_stay_apart(names):
    assert len(grouped(names)) == 2


def test_other_arrays_part_a_series_and_a_damaged_file_keeps_its_place():
    groups = grouped("a0.h5 a1.h5 a2.h5 a3.h5", {"a1.h5": None, "a3.h5": "other"})
    assert [[part.path for part in group.parts] for group in groups] == [
        ["a0.h5", "a1.h5", "a2.h5"],
        ["a3.h5"],
    ]


@pytest.mark.parametrize(
    ("names", "gaps"),
    [
        ("a-000.tar a-002.tar a-003.tar", [("a-001.tar", "warning")]),
        ("a-0-of-3.tar a-1-of-3.tar", [("a-2-of-3.tar", "error")]),
        ("a-1-of-2.tar a-2-of-2.tar", []),
        ("a-005.tar a-006.tar", []),
    ],
)
def test_gaps(names, gaps):
    assert [(finding.file, finding.severity) for finding in grouped(names)[0].gaps] == gaps


@pytest.mark.parametrize(
    ("path", "own", "split"),
    [
        ("data/train_001.h5", None, "train"),
        ("data/val/part0.h5", None, "val"),
        ("data/fold2/train.h5", None, "fold2-train"),
        ("data/contest.h5", None, None),
        ("data/all.h5", "test", "test"),
    ],
)
def test_split_of(path, own, split):
    assert siblings.split_of(path, "data", own) == split
