import numpy as np
import pytest

from dsguard.model.parts import ArrayInfo
from tests.rules.scenes import brief, dataset, judged, labelled

CLASSES = [0, 1, 2] * 10


@pytest.mark.parametrize(
    "labels",
    [
        CLASSES,
        np.linspace(-3, 3, 50),
        np.arange(-20, 20).repeat(2),
        np.arange(18, 90).repeat(2),
        np.arange(1, 500),
        np.linspace(1e5, 3e7, 60) + 0.5,
        [0] * 30,
        [0, 3, 4, 9, 17, 300],
        [np.nan] * 5,
    ],
    ids=["classes", "regression", "signed", "ages", "ids", "prices", "constant", "sparse", "none"],
)
def test_ordinary_targets_are_left_alone(labels):
    assert not judged("label-range", labelled(labels))


@pytest.mark.parametrize(("stray", "cause"), [(-1, "negative"), (255, "far"), (1.5, "fractional")])
def test_a_stray_label_warns_until_the_classes_are_given(stray, cause):
    data = labelled([*CLASSES, stray, 0])
    assert [(f.severity, f.record, f.cause) for f in judged("label-range", data)] == [("warning", 30, cause)]
    assert brief(judged("label-range", data, num_classes=3)) == [("error", 30)]


def test_one_based_labels():
    data = labelled([1, 2, 3])
    for options, expected in (({}, ("warning", None)), ({"num_classes": 3}, ("error", 2))):
        (found,) = judged("label-range", data, **options)
        assert brief([found]) == [expected]
        assert "one-based" in found.message
    assert not judged("label-range", data, num_classes=4)


def test_a_small_split_may_lack_class_zero():
    assert not judged("label-range", labelled(CLASSES, split="train"), labelled([1, 2], split="val"))


def test_errors_are_all_listed_and_warnings_summed_up():
    data = labelled([0, 1, 2, -1] * 500)
    assert brief(judged("label-range", data)) == [("warning", None)]
    assert [found.record for found in judged("label-range", data, num_classes=3)] == list(range(3, 2000, 4))


def test_torch_ignores_minus_100():
    assert not judged("label-range", labelled([*CLASSES, -100]), framework="torch", num_classes=3)


def test_labels_that_float32_rounds():
    assert brief(judged("label-range", labelled([0, 1, 2**24], format="recordio"))) == [("warning", 2)]
    exact = labelled([0, 1, 2**24 + 1], arrays=(ArrayInfo("label", (3,), "int64", 8, True, True),))
    assert brief(judged("label-range", exact, framework="caffe")) == [("error", 2)]
    assert not judged("label-range", exact, framework="torch")


def test_class_numbers_across_splits():
    def mismatches(classes, **options):
        splits = (("train", ("a", "b", "c")), ("val", classes))
        return judged(
            "class-mismatch",
            *(dataset(9, "folder", split, classes=names) for split, names in splits),
            **options,
        )

    (found,) = mismatches(("a", "c"))
    assert (found.dataset, found.severity) == ("val", "warning")
    assert "c is 1 here and 2 there" in found.message
    assert brief(mismatches(("a", "c"), framework="torch")) == [("error", None)]
    assert not mismatches(("a", "b"))
    assert brief(mismatches(("x", "y"))) == [("note", None)]


def test_splits_are_compared_within_their_own_project():
    datasets = []
    for project, classes in (("pets", ("cat", "dog")), ("zoo", ("ape", "cat"))):
        for split in ("train", "val"):
            datasets.append(dataset(4, "folder", split, classes=classes))
            datasets[-1].path = f"data/{project}/{split}"
    assert not judged("class-mismatch", *datasets)
