import os
import random

import pytest

from dsguard.formats.trees import image_sets


def layout(images, **more):
    return {found.folder: (found.split, found.classes) for found in image_sets(images.split(), **more)}


def notes(images, others=(), folders=()):
    sets = image_sets(images.split(), others, folders)
    return {finding.file: finding.cause for found in sets for finding in found.findings}


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ("1.jpg 2.jpg", {"": (None, ())}),
        ("10/a.jpg 2/a.jpg", {"": (None, ("10", "2"))}),
        ("cat/a.jpg cat/more/b.jpg dog/deep/er/a.jpg", {"": (None, ("cat", "dog"))}),
        ("bus/1.jpg car/1.jpg train/1.jpg", {"": (None, ("bus", "car", "train"))}),
        ("bullet_train/1.jpg test_tube/1.jpg", {"": (None, ("bullet_train", "test_tube"))}),
        ("mask/1.jpg no_mask/1.jpg", {"": (None, ("mask", "no_mask"))}),
        ("cat_images/1.jpg dog_images/1.jpg", {"": (None, ("cat_images", "dog_images"))}),
        ("wrapper/a/1.jpg wrapper/b/1.jpg", {"wrapper": (None, ("a", "b"))}),
        ("train/a/1.jpg train/b/1.jpg VAL/a/1.jpg", {"train": ("train", ("a", "b")), "VAL": ("val", ("a",))}),
        ("train/a/1.jpg train/b/1.jpg extra/1.jpg", {"train": ("train", ("a", "b")), "extra": (None, ())}),
        ("train/a/images/1.jpg train/b/images/1.jpg", {"train": ("train", ("a", "b"))}),
        (
            "seg_train/a/1.jpg seg_test/a/1.jpg",
            {"seg_train": ("train", ("a",)), "seg_test": ("test", ("a",))},
        ),
        ("trainA/1.jpg testA/1.jpg", {"trainA": ("train", ()), "testA": ("test", ())}),
        (
            "fold1/train/1.jpg fold1/val/1.jpg",
            {"fold1/train": ("fold1-train", ()), "fold1/val": ("fold1-val", ())},
        ),
        ("images/1.jpg masks/1.png", {"images": (None, ()), "masks": (None, ())}),
        ("photos/1.jpg gt/1_mask.png", {"photos": (None, ()), "gt": (None, ())}),
        ("HR/1.png LR/1.png", {"HR": (None, ()), "LR": (None, ())}),
        ("pets/cat/1.jpg pets/dog/1.jpg scans/1.jpg", {"pets": (None, ("cat", "dog")), "scans": (None, ())}),
    ],
)
def test_layouts(images, expected):
    assert layout(images) == expected


def test_order_is_that_of_a_sorted_walk(tmp_path):
    images = [
        "a/z.jpg",
        "a/b/1.jpg",
        "a/b-c/1.jpg",
        "a/b/c/1.jpg",
        "a/B.jpg",
        "a-b/1.jpg",
        "A/10.jpg",
        "A/2.jpg",
    ]
    for image in images:
        (tmp_path / image).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / image).touch()
    walked = [
        (os.path.relpath(os.path.join(folder, name), tmp_path), label)
        for label, title in enumerate(sorted(os.listdir(tmp_path)))
        for folder, _, names in sorted(os.walk(tmp_path / title))
        for name in sorted(names)
    ]
    (found,) = image_sets(images)
    assert list(zip(found.names, found.labels, strict=True)) == walked


def test_hidden_and_empty_classes_show_both_class_maps():
    (found,) = image_sets(["a/1.jpg", "c/1.jpg"], folders=[".ipynb_checkpoints", "b"])
    assert [finding.cause for finding in found.findings] == ["hidden-class", "empty-class"]
    assert "{.ipynb_checkpoints: 0, a: 1, b: 2, c: 3} in place of {a: 0, c: 1}" in found.findings[0].message
    assert found.labels.tolist() == [1, 3]


def test_folder_of_another_dataset_is_no_empty_class():
    assert layout("a/1.jpg b/1.jpg", folders=["db"], taken=["db/data.mdb"]) == {"": (None, ("a", "b"))}


def test_only_real_strays_are_noted():
    others = ["README.md", "LICENSE", "classes.txt", "a/1.txt", "a/1.jpg.json", "a/notes.doc", "b/Thumbs.db"]
    assert notes("a/1.jpg b/2.jpg", others) == {"a/notes.doc": "not-an-image", "b/Thumbs.db": "litter"}
    assert notes("images/1.jpg", ["labels/1.txt", "train.py", ".DS_Store"]) == {".DS_Store": "litter"}


def test_pairs_cannot_be_sharded_together():
    sets = image_sets(["images/train/1.jpg", "masks/train/1.png", "extra/9.jpg"])
    assert {found.folder for found in sets if found.immovable} == {"images/train", "masks/train"}


def test_every_image_lands_in_exactly_one_set():
    rng = random.Random(0)
    words = ["train", "val", "images", "masks", "cat", "dog", ".hidden", "__MACOSX", "fold1", "gt"]
    for _ in range(500):
        images = ["/".join([*rng.choices(words, k=rng.randrange(4)), f"{n % 3}.jpg"]) for n in range(12)]
        sets = image_sets(images)
        assert sorted(member for found in sets for member in found.members) == list(range(12))
        for found in sets:
            assert [os.path.join(found.folder, name) for name in found.names] == [
                images[m] for m in found.members
            ]


def test_extreme_nesting():
    (found,) = image_sets(["a/" * 30_000 + "1.jpg"], ["a/" * 30_000 + "x.doc"])
    assert len(found.names) == 1
