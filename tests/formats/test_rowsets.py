from math import prod

import pytest

from dsguard.errors import UsageError
from dsguard.formats.arrays.misfits import Candidate
from dsguard.formats.rowsets import infer
from dsguard.model.options import Hints

IMAGES = (100, 3, 32, 32)


def sets_of(shapes, **hints):
    """A shape may end in the array's type. Without one, lines are integers and the rest are floats."""
    arrays = []
    for name, given in shapes.items():
        typed = isinstance(given[-1], str)
        shape = given[:-1] if typed else given
        dtype = given[-1] if typed else "int64" if len(shape) == 1 else "float32"
        arrays.append(Candidate(name, shape, dtype, 4 * prod(shape)))
    return infer(arrays, Hints(**hints))[0]


@pytest.mark.parametrize(
    "other",
    [
        {"mean": (3, 32, 32)},
        {"classes": (10, "string")},
        {"list_classes": (99,)},
        {"label_names": (100, "string")},
        {"labels": (10, "string")},
        {"wavelength": (32, "float64")},
        {"lookup": (7, 2)},
        {"train_mean": (3, 32, 32)},
    ],
)
def test_other_arrays_are_neither_rows_nor_faults(other):
    (found,) = sets_of({"data": IMAGES, "label": (100,), **other})
    assert (found.members, found.labels, found.findings, found.doubt) == (
        ("data", "label"),
        ("label",),
        (),
        None,
    )


@pytest.mark.parametrize("name", ["file_names", "weights", "depth_map", "index", "is_train", "anything"])
def test_every_array_of_the_same_length_moves_along(name):
    (found,) = sets_of({"data": (32, 3, 32, 32), "label": (32,), name: (32,)})
    assert (set(found.members), found.doubt) == ({"data", "label", name}, None)


def test_mean_of_a_square_table_stays():
    (found,) = sets_of({"X": (50, 50), "y": (50,), "mean": (50, "float32")})
    assert found.members == ("X", "y")


@pytest.mark.parametrize(
    ("shapes", "severity"),
    [
        ({"data": IMAGES, "label": (99,)}, "error"),
        ({"data": IMAGES, "label": (101, 1)}, "error"),
        ({"data": IMAGES, "label": (50,)}, "error"),
        ({"data": IMAGES, "label": (0,)}, "error"),
        ({"data": (5, 4), "label": (4,)}, "error"),
        ({"X_train": IMAGES, "y_train": (99,)}, "error"),
        ({"spectra": (100, 7), "targets": (99, 9)}, "error"),
        ({"data": IMAGES, "label": (100,), "label2": (99,)}, "error"),
        ({"data": IMAGES, "label": (1, 100)}, "warning"),
        ({"data": (32, 32, 3, 100), "label": (100,)}, "warning"),
        ({"spectra": (100, 7), "labels": (60,)}, "warning"),
        ({"a": (100, 7), "b": (99,)}, "warning"),
    ],
)
def test_lengths_that_differ(shapes, severity):
    (found,) = sets_of(shapes)
    assert [(f.rule, f.severity) for f in found.findings] == [("count-mismatch", severity)]
    assert "--arrays" in found.doubt


@pytest.mark.parametrize(
    "shapes",
    [
        {"a": (100, 4), "b": (60, 4)},
        {"data": IMAGES, "label": (100,), "train_idx": (80,), "test_idx": (20,)},
        {"data": IMAGES, "label": (100,), "train": (80,), "val": (20,)},
        {"points": (5000, 3), "labels": (100,), "offsets": (101,)},
        {"X/data": (239, "float32"), "X/indices": (239,), "X/indptr": (31,), "y": (30,)},
    ],
)
def test_doubt_without_a_fault(shapes):
    (found,) = sets_of(shapes)
    assert (found.findings, "--arrays" in found.doubt) == ((), True)


@pytest.mark.parametrize(
    "names",
    [
        ("X_train", "y_train", "X_test", "y_test"),
        ("Xtrain", "ytrain", "Xtest", "ytest"),
        ("trainX", "trainY", "testX", "testY"),
        ("train_set_x", "train_set_y", "test_set_x", "test_set_y"),
        ("train/data", "train/label", "test/data", "test/label"),
        ("images/train", "labels/train", "images/test", "labels/test"),
    ],
)
@pytest.mark.parametrize("held_out", [20, 100])
def test_splits(names, held_out):
    shapes = dict(zip(names, [(100, 8), (100,), (held_out, 8), (held_out,)], strict=True))
    found = sets_of(shapes | {"classes": (3, "string")})
    assert [(s.split, s.members, s.labels, s.doubt) for s in found] == [
        ("train", names[:2], names[1:2], None),
        ("test", names[2:], names[3:], None),
    ]


@pytest.mark.parametrize("names", [("a/data", "a/label", "b/data", "b/label"), ("a_x", "a_y", "b_x", "b_y")])
def test_row_sets_that_are_not_named_as_splits(names):
    found = sets_of(dict(zip(names, [(100, 8), (100,), (30, 8), (30,)], strict=True)))
    assert [(s.split, s.members, s.findings) for s in found] == [("a", names[:2], ()), ("b", names[2:], ())]


def test_groups_of_one_length_move_with_their_common_label():
    (found,) = sets_of({"left/images": IMAGES, "right/images": IMAGES, "label": (100,)})
    assert len(found.members) == 3


@pytest.mark.parametrize(
    "shapes",
    [
        {"dense/kernel:0": (64, 10), "dense/bias:0": (10, "float32")},
        {"fc.weight": (10, 64), "fc.bias": (10, "float32"), "out.weight": (9, 10)},
        {"layers/dense/vars/0": (64, 10), "layers/dense/vars/1": (10, "float32")},
        {"W1": (25, 64), "b1": (25, 1), "W2": (6, 25), "b2": (6, 1)},
        {f"images/{number}": (64, 48, 3) for number in range(20)},
        {"image": (3, 64, 64), "label": (64, 64)},
        {"image": (3, 64, 64), "label": (1,)},
        {"photo": (224, 224, 3, "uint8")},
        {
            f"case{n}/{name}": shape
            for n in range(5)
            for name, shape in [("image", (3, 9, 9)), ("label", (1,))]
        },
    ],
)
def test_no_rows_of_records(shapes):
    assert sets_of(shapes) == []


def test_coordinates_are_no_labels():
    (grid,) = sets_of({"temperature": (100, 80), "x": (100, "float32"), "y": (80, "float32")})
    (boxes,) = sets_of({"images": IMAGES, "box_x": (100,), "box_y": (100,), "label": (100,)})
    assert (grid.findings, boxes.labels) == ((), ("label",))


def test_the_user_decides():
    shapes = {"a": (100, 4), "b": (60, 4), "c": (60,), "d": (59,)}
    (found,) = sets_of(shapes, arrays=("b", "/c"), labels="c")
    assert (found.members, found.labels, found.doubt) == (("b", "c"), ("c",), None)
    assert [f.severity for f in sets_of(shapes, arrays=("b", "d"))[0].findings] == ["error"]
    with pytest.raises(UsageError, match="'e'; its arrays are: a, b, c, d"):
        sets_of(shapes, arrays=("e",))


def test_a_bare_name_picks_an_array_in_every_group():
    shapes = {f"{group}/{name}": (rows,) for group, rows in [("train", 9), ("val", 4)] for name in "abc"}
    assert [s.members for s in sets_of(shapes, arrays=("a", "b"))] == [
        ("train/a", "train/b"),
        ("val/a", "val/b"),
    ]
