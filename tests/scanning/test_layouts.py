"""Small datasets that are laid out as well-known ones are."""

import os
import shlex

import h5py
import numpy as np
from typer.testing import CliRunner

import dsguard
from dsguard.cli.app import app
from tests.builders import found, image, image_folder, numbered_hdf5, put


def images(folder, count=4, first_seed=0):
    for index in range(count):
        put(folder / f"{index}.jpg", image(first_seed + index))


def places(top):
    images(top / "data_256/a/abbey")
    put(top / "places_train.txt", "".join(f"/a/abbey/{index}.jpg {index % 2}\n" for index in range(4)))
    return {"places_train.txt": 4}


def cub(top):
    image_folder(top / "images", 4, ("001.Albatross", "002.Auklet"))
    put(top / "classes.txt", "1 001.Albatross\n2 002.Auklet\n")
    return {"images": 4}


def tiny_imagenet(top):
    for seed, name in enumerate(["n01", "n02"]):
        images(top / f"train/{name}/images", first_seed=10 * seed)
        put(top / f"train/{name}/{name}_boxes.txt", "".join(f"{n}.jpg\t0\t{n}\t9\t9\n" for n in range(4)))
    return {"train": 8}


def boxes(top):
    images(top)
    rows = (f"{row // 3}.jpg,{'ab'[row % 2]},{row},9\n" for row in range(12))
    put(top / "_annotations.csv", "filename,class,xmin,xmax\n" + "".join(rows))
    return {"_annotations.csv": 12}


def blank_masks(top):
    for seed, split in enumerate(["train", "val"]):
        images(top / split / "images", first_seed=10 * seed)
        for index in range(4):
            put(top / f"{split}/masks/{index}.png", image(0, "PNG", channels=1))
    return {f"{split}/{half}": 4 for split in ("train", "val") for half in ("images", "masks")}


def yolo(top):
    images(top / "images/train")
    put(top / "labels/train/0.txt", "0 0.5 0.5 0.1 0.1\n")
    with (top / "labels/train.cache").open("wb") as cache:
        np.save(cache, {"version": 1})
    return {"images/train": 4}


def checkpoints(top):
    top.mkdir()
    for epoch in 1, 2, 4:
        with h5py.File(top / f"weights.{epoch:02}.h5", "w") as file:
            file["dense/kernel:0"], file["dense/bias:0"] = np.ones((4, 2)), np.ones(2)
    return {"weights.*.h5": 0}


def inventory(top):
    images(top / "photos")
    numbered_hdf5(top / "a.h5", 3)
    np.save(top / "b.npy", np.eye(3))
    names = [*(f"photos/{index}.jpg" for index in range(4)), "a.h5", "b.npy"]
    put(top / "MANIFEST.tsv", "".join(f"{name}\tvalid\tours\n" for name in names))
    return {"photos": 4, "a.h5": 3, "b.npy": 3}


def folds(top):
    for fold in range(2):
        images(top / f"train/fold{fold}", first_seed=10 * fold)
        images(top / f"val/fold{fold}", first_seed=10 - 10 * fold)
    return {f"{split}/fold{fold}": 4 for split in ("train", "val") for fold in range(2)}


def test_healthy_layouts_get_no_finding(tmp_path):
    layouts = places, cub, tiny_imagenet, boxes, blank_masks, yolo, checkpoints, inventory, folds
    for build in layouts:
        top = tmp_path / build.__name__
        expected = build(top)
        report = dsguard.scan(top, jobs=1)
        assert report.findings == [], build.__name__
        assert {os.path.relpath(d.path, top): d.records for d in report.datasets} == expected


def test_a_table_of_all_images_hides_no_leak(tmp_path):
    images(tmp_path / "train")
    images(tmp_path / "val", first_seed=3)
    rows = (f"{split}/{index}.jpg,{index % 2}\n" for split in ("train", "val") for index in range(4))
    put(tmp_path / "labels.csv", "path,label\n" + "".join(rows))
    assert found(dsguard.scan(tmp_path, jobs=1)) == [("split-leak", 0)]


def test_kaggles_tables_hide_no_leak(tmp_path):
    images(tmp_path / "train")
    images(tmp_path / "test", first_seed=3)
    put(tmp_path / "labels.csv", "id,breed\n0,pug\n1,pug\n2,collie\n3,collie\n")
    put(tmp_path / "sample_submission.csv", "id,breed\n0,pug\n1,pug\n2,pug\n3,pug\n")
    assert found(dsguard.scan(tmp_path, jobs=1)) == [("split-leak", 0)]


def test_a_table_may_lack_a_class(tmp_path):
    images(tmp_path)
    put(tmp_path / "train.csv", "path,label\n0.jpg,a\n1.jpg,b\n2.jpg,b\n")
    put(tmp_path / "val.csv", "path,label\n3.jpg,b\n")
    report = dsguard.scan(tmp_path, framework="torch", jobs=1)
    assert [(f.rule, f.severity) for f in report.findings] == [("class-mismatch", "note")]


def test_the_fix_for_half_of_a_pair_moves_both(tmp_path):
    blank_masks(tmp_path)
    put(tmp_path / "val/images/1.jpg", b"")
    (finding,) = dsguard.scan(tmp_path, jobs=1).findings
    assert CliRunner().invoke(app, [*shlex.split(finding.fix)[1:], "--jobs", "1"]).exit_code == 0
    assert not (tmp_path / "val/masks/1.png").exists()


def test_a_stream_of_numbers_is_checked_but_is_no_records(tmp_path):
    values = np.zeros(10_000_001, np.float16)
    values[-1] = np.nan
    np.save(tmp_path / "signal.npy", values)
    report = dsguard.scan(tmp_path, jobs=1)
    assert (report.datasets[0].records, found(report)) == (0, [("non-finite", None)])
