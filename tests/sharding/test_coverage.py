"""Nothing in the source is left out unsaid, written twice, or changed to fit."""

import shutil

import h5py
import numpy as np
import pytest

import dsguard
from dsguard import RefusedError, UnfinishedError
from dsguard.formats.base import Schema
from dsguard.model.columns import Blobs
from dsguard.model.records import Field, Role
from dsguard.sharding import engine
from dsguard.sharding.cargo import UnfitError, conform
from tests.builders import cut, image, image_folder, numbered_hdf5, put


def test_files_that_are_no_records_are_named_by_shard_and_verify(tmp_path):
    source = image_folder(tmp_path / "photos", 4)
    left = [str(put(source / "boxes.json", "{}")), str(put(source / "cover.jpg", image(9)))]
    put(source / "cat/empty.jpg", b"")
    result = dsguard.shard(source, drop_bad=True, jobs=1)
    assert (result.records, result.manifest.source["left_behind"]) == (4, left)
    said = " ".join(dsguard.verify(result.output, against=source, jobs=1).notes)
    assert ("cover.jpg" in said, "1 dropped record" in said, "none is missing" in said) == (True, True, False)


def test_a_zip_keeps_unlabelled_images_apart_and_names_its_other_members(tmp_path):
    source = image_folder(tmp_path / "photos", 4)
    put(source / "cover.jpg", image(9))
    put(source / "boxes.json", "{}")
    result = dsguard.shard(shutil.make_archive(str(source), "zip", source), jobs=1)
    assert {shard.split: shard.records for shard in result.shards} == {None: 4, "passed_over": 1}
    assert result.manifest.source["left_behind"] == [f"{source}.zip/boxes.json"]


def test_images_are_not_parted_from_their_annotations_unasked(tmp_path):
    for index in range(3):
        put(tmp_path / f"photos/{index}.jpg", image(index))
        put(tmp_path / f"photos/{index}.xml", "<annotation/>")
    with pytest.raises(RefusedError, match=r"--exclude '\*\.xml'"):
        dsguard.shard(tmp_path / "photos", jobs=1)
    assert dsguard.shard(tmp_path / "photos", exclude=["*.xml"], dry_run=True, jobs=1).records == 3


def test_a_source_is_not_joined_with_its_own_shards(tmp_path):
    dsguard.shard(numbered_hdf5(tmp_path / "data/a.h5"), jobs=1)
    with pytest.raises(RefusedError, match="written twice"):
        dsguard.shard(tmp_path / "data", jobs=1)


def test_lists_that_overlap_are_not_joined(tmp_path):
    image_folder(tmp_path / "data", 4)
    put(tmp_path / "data/all.txt", "cat/000.jpg 0\ndog/001.jpg 1\ncat/002.jpg 0\ndog/003.jpg 1\n")
    put(tmp_path / "data/small.txt", "cat/000.jpg 0\ndog/001.jpg 1\n")
    with pytest.raises(RefusedError, match=r"both hold .*cat/000\.jpg"):
        dsguard.shard(tmp_path / "data", jobs=1)


def test_verify_sees_a_source_file_too_damaged_to_count(tmp_path):
    whole = numbered_hdf5(tmp_path / "data/a_1.h5").read_bytes()
    result = dsguard.shard(tmp_path / "data", jobs=1)
    put(tmp_path / "data/a_2.h5", cut(whole[:600]))
    assert "a_2.h5" in dsguard.verify(result.output, against=tmp_path / "data", jobs=1).failing[0].message


def test_verify_sees_the_same_bytes_in_another_shape(tmp_path):
    np.save(source := tmp_path / "a.npy", np.arange(240).reshape(30, 2, 4))
    result = dsguard.shard(source, jobs=1)
    np.save(source, np.arange(240).reshape(30, 4, 2))
    assert "(2, 4)" in dsguard.verify(result.output, against=source, jobs=1).failing[0].message


def test_an_array_that_is_copied_whole_must_fit_the_limit(tmp_path):
    with h5py.File(source := numbered_hdf5(tmp_path / "a.h5"), "r+") as file:
        file["mean"] = np.zeros((3, 90))
    with pytest.raises(RefusedError, match="mean has 270 elements"):
        dsguard.shard(source, max_elems=200, jobs=1)


def test_resize_obeys_the_pixel_limit(tmp_path):
    with pytest.raises(RefusedError, match="cannot be resized"):
        dsguard.shard(image_folder(tmp_path / "photos", 2), to="npy", resize="8x8", max_pixels=100, jobs=1)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (Field(Role.LABEL, np.array([1], "u1")), Field(Role.LABEL, np.array([-1], "i1"))),
        (Field(Role.ARRAY, np.zeros(1, "i4,i4")), Field(Role.ARRAY, np.zeros(1, [("y", "i4"), ("x", "i4")]))),
        (Field(Role.ARRAY, Blobs.of([b"1234"]), "int32"), Field(Role.ARRAY, Blobs.of([b"1234"]), "float32")),
    ],
)
def test_later_records_are_not_reinterpreted_to_fit_the_first(first, later):
    with pytest.raises(UnfitError):
        conform({"value": later}, Schema({"value": first}), 1)


def test_an_image_that_arrives_during_the_run_fails_it(tmp_path, monkeypatch):
    source = image_folder(tmp_path / "photos", 4)
    monkeypatch.setattr(engine, "_write", lambda *_: put(source / "cat/late.jpg", image(9)))
    with pytest.raises(UnfinishedError, match="changed while it was read"):
        dsguard.shard(source, jobs=1)
