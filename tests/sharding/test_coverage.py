"""Nothing in the source is left out unsaid, written twice, or changed to fit."""

import shutil

import h5py
import numpy as np
import pytest

import dsguard
from dsguard import RefusedError, UnfinishedError, UsageError
from dsguard.formats.base import Schema
from dsguard.model.columns import Blobs
from dsguard.model.options import Options
from dsguard.model.records import Field, Role
from dsguard.scanning.session import Session
from dsguard.sharding import coverage, engine
from dsguard.sharding.cargo import UnfitError, conform
from dsguard.sharding.source import find_splits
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


def test_a_tar_names_its_other_members(tmp_path):
    put((source := image_folder(tmp_path / "photos", 4)) / "boxes.json", "{}")
    result = dsguard.shard(shutil.make_archive(str(source), "tar", source), dry_run=True, jobs=1)
    assert result.manifest.source["left_behind"] == [f"{source}.tar/boxes.json"]


def test_the_listing_of_a_discovery_leaves_the_same_files_as_a_new_one(tmp_path):
    source = image_folder(tmp_path / "photos", 4)
    left = [str(put(source / "boxes.json", "{}")), str(put(source / "cover.jpg", image(9)))]
    with Session(Options(jobs=1)) as session:
        found = find_splits([str(source)], session)
    assert coverage.left_at_discovery(found, ()) == coverage.left_behind([str(source)], found, ()) == left


@pytest.mark.parametrize("packing", [None, "tar", "zip"])
def test_images_are_not_parted_from_their_annotations_unasked(tmp_path, packing):
    source = tmp_path / "photos"
    for index in range(3):
        put(source / f"JPEGImages/{index}.jpg", image(index))
        put(source / f"Annotations/{index}.xml", "<annotation/>")
    source = shutil.make_archive(str(source), packing, source) if packing else source
    with pytest.raises(RefusedError, match=r"--exclude '\*\.xml'"):
        dsguard.shard(source, jobs=1)
    assert dsguard.shard(source, exclude=["*.xml"], dry_run=True, jobs=1).records == 3


def test_a_tar_of_images_and_masks_is_not_mixed_up(tmp_path):
    image_folder(tmp_path / "pairs", 3, ["images"])
    image_folder(tmp_path / "pairs", 3, ["masks"], first_seed=3)
    with pytest.raises(RefusedError, match="halves of pairs"):
        dsguard.shard(shutil.make_archive(str(tmp_path / "pairs"), "tar", tmp_path / "pairs"), jobs=1)


@pytest.mark.parametrize("output", ["images/out", "images/cat/out"])
def test_no_output_goes_among_the_images_of_a_list(tmp_path, output):
    image_folder(tmp_path / "images", 2)
    listing = put(tmp_path / "train.txt", "images/cat/000.jpg 0\nimages/dog/001.jpg 1\n")
    with pytest.raises(UsageError, match="inside the source"):
        dsguard.shard(listing, output=tmp_path / output, jobs=1)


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


def test_a_file_that_changes_while_it_is_counted_stops_shard_and_verify(tmp_path, monkeypatch):
    (source,) = dsguard.shard(image_folder(tmp_path / "photos", 4), to="recordio", shards=1, jobs=1).paths
    source = shutil.copy(source, tmp_path / "a.rec")
    output = dsguard.shard(source, jobs=1).output
    monkeypatch.setattr("dsguard.scanning.gather.changed_files", lambda found: {str(source)})
    with pytest.raises(UnfinishedError, match="changed while it was read"):
        dsguard.shard(source, output=tmp_path / "again", shuffle=True, jobs=1)
    assert dsguard.verify(output, against=source, jobs=1).exit_code == 3


def test_a_stray_file_inside_an_earlier_shard_is_left_behind_and_no_new_arrival(tmp_path):
    earlier = dsguard.shard(image_folder(tmp_path / "photos", 4), to="list", shards=1, jobs=1).output
    stray = put(tmp_path / "photos.shards/photos-00000-of-00001/stray.jpg", image(9))
    result = dsguard.shard(earlier, output=tmp_path / "again", drop_bad=True, jobs=1)
    assert result.manifest.source["left_behind"] == [str(stray)]


def test_one_split_of_shards_keeps_its_manifest_and_is_copied_to_a_place_outside(tmp_path):
    image_folder(tmp_path / "data/train", 4)
    image_folder(tmp_path / "data/val", 2, first_seed=4)
    dsguard.shard(tmp_path / "data", to="webdataset", jobs=1)
    split = tmp_path / "data.shards/train"
    again = dsguard.shard(split, dry_run=True, jobs=1)
    assert (again.output, again.manifest.classes) == (str(tmp_path / "data-train.shards"), ["cat", "dog"])
    with pytest.raises(UsageError, match="among the shards"):
        dsguard.shard(split, output=tmp_path / "data.shards/more", jobs=1)
    tar = next(split.glob("*.tar"))
    put(tar, tar.read_bytes().replace(b"1\0\0\0", b"0\0\0\0", 1))
    assert "checksum" in {finding.cause for finding in dsguard.scan(split, jobs=1).findings}
