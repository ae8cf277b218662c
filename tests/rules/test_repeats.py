import numpy as np
import pytest

from dsguard.model.options import Options
from dsguard.rules import judge
from tests.rules.scenes import brief, dataset, judged


def hashed(digests, split=None, labels=None, size=5000, states=None, **more):
    columns = {"digest": np.array(digests, np.uint64), "size": np.full(len(digests), size)}
    columns |= {"label": np.array(labels, float)} if labels else {}
    columns |= {"state": states} if states else {}
    return dataset(len(digests), split=split, columns=columns, **more)


def test_each_copy_names_the_first():
    found = judged("duplicate", hashed([7, 8, 7, 9, 7], labels=[0, 0, 0, 0, 1]))
    assert brief(found) == [("note", 2), ("warning", 4)]
    assert {finding.twin for finding in found} == {("data", 0)}
    assert "different label" in found[1].message


def test_faulty_records_are_no_copies():
    assert not judged("duplicate", hashed([7, 7, 0, 0], states=[1, 1, 0, 0]))


def test_a_flood_is_one_finding_unless_it_is_to_be_dropped():
    data = hashed([5] * 100)
    assert brief(judged("duplicate", data)) == [("note", None)]
    assert [finding.record for finding in judge([data], Options(), in_full=["duplicate"])] == list(
        range(1, 100)
    )


def test_tiny_rows_repeat_by_nature():
    random = np.random.default_rng(0)
    splits = [hashed(random.integers(1, 3000, 1000), split, size=12) for split in ("train", "test")]
    assert not judge(splits, Options())
    assert (
        len(judged("split-leak", hashed(range(1, 99), "train", size=12), hashed([5, 200], "test", size=12)))
        == 1
    )


def test_a_leak_across_formats():
    (found,) = judged("split-leak", hashed([9, 2], "test", format="folder"), hashed([1, 2, 3], "train"))
    assert (found.dataset, found.record, found.twin) == ("test", 1, ("train", 1))
    assert "1 of 2 test records" in found.message


@pytest.mark.parametrize(
    ("first", "second", "leaks"),
    [
        ("val", "test", True),
        ("trainval", "test", True),
        ("fold1", "fold2", True),
        ("fold1-train", "fold1-val", True),
        ("fold1-train", "test", True),
        ("trainval", "val", False),
        ("train", "trainval", False),
        ("fold1-train", "fold2-val", False),
        ("train", "train", False),
        ("val", "valid", False),
        (None, "test", False),
    ],
)
def test_which_splits_must_differ(first, second, leaks):
    assert len(judged("split-leak", hashed([1, 2], first), hashed([2, 3], second))) == leaks


def test_a_leak_among_many_datasets():
    many = [hashed([n, n + 1000], "train" if n < 50 else "test") for n in range(1, 100)]
    assert brief(judged("split-leak", *many, hashed([0], "test"), hashed([500, 7], "test"))) == [
        ("warning", 1)
    ]


@pytest.mark.parametrize(
    ("paths", "leaks"),
    [
        ("a/train a/test b/train b/test", False),
        ("train1.txt test1.txt train2.txt test2.txt", False),
        ("a.h5:train a.h5:test b.h5:train b.h5:test", False),
        ("a/train.rec a/x_test b/train b/y_test.h5", False),
        ("train/a.h5 test/a.h5 train/b.h5 test/b.h5", True),
        ("train test extra/train more/test", True),
    ],
)
def test_projects_are_compared_within_themselves(paths, leaks):
    datasets = [hashed([1], "train"), hashed([2], "test"), hashed([2], "train"), hashed([3], "test")]
    for each, path in zip(datasets, paths.split(), strict=True):
        each.path = path
    assert len(judged("split-leak", *datasets)) == leaks


def test_other_families_are_not_compared():
    shards = hashed([1, 2], "test")
    shards.family = "shards"
    assert not judged("split-leak", hashed([1, 2], "train"), shards)


def test_labels_are_compared_by_class_name():
    train, test = (
        hashed([1, 2], "train", [0, 1], classes=("a", "b")),
        hashed([2], "test", [0], classes=("b",)),
    )
    assert [finding.cause for finding in judged("split-leak", train, test)] == ["copy"]


@pytest.mark.parametrize(
    ("folder", "output"),
    [
        ("", "no-leaks"),
        ("a/data/", "a/data-no-leaks"),
        ("/data/", "/data/no-leaks"),
        ("s3://b/", "s3://b/no-leaks"),
    ],
)
def test_one_command_copies_all_leaking_splits_to_a_place_beside_their_folder(folder, output):
    splits = [hashed([1, 2], "train"), hashed([1, 3], "val"), hashed([2, 4], "test")]
    for split in splits:
        split.path, split.sources = folder + split.path, (folder + split.path,)
    assert {finding.fix for finding in judged("split-leak", *splits)} == {
        f"dsguard shard {folder}train {folder}val {folder}test -o {output}.shards --drop split-leak"
    }
