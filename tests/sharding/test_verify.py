import os
import shutil

import h5py
import numpy as np
import pytest

import dsguard
from dsguard import RefusedError, UsageError, manifest
from tests.builders import found, numbered_hdf5, put


@pytest.fixture
def source(tmp_path):
    return numbered_hdf5(tmp_path / "a.h5")


@pytest.fixture
def output(source):
    dsguard.shard(source, shards=3, shuffle=True)
    return source.with_suffix(".shards")


def faults(report):
    return [(finding.rule, os.path.basename(finding.file)) for finding in report.failing]


def test_it_works_after_a_move(source, output, tmp_path):
    moved = output.rename(tmp_path / "elsewhere")
    assert dsguard.verify(moved, against=source.rename(tmp_path / "renamed_val.h5")).ok
    assert found(dsguard.scan(moved)) == [("index-mismatch", None)]


def test_a_changed_a_missing_and_an_extra_shard_are_named(output):
    first, second, third = sorted(output.glob("*.h5"))
    data = bytearray(first.read_bytes())
    data[-1] ^= 1
    put(first, data)
    second.unlink()
    shutil.copy(third, output / "more.h5")
    expected = [("container-corrupt", first.name), ("file-missing", second.name)]
    assert sorted(faults(dsguard.verify(output))) == sorted([*expected, ("count-mismatch", "more.h5")])
    assert set(expected) <= set(faults(dsguard.scan(output)))


def test_every_changed_byte_of_the_manifest_is_found(output):
    path = output / "dsguard.json"
    whole = path.read_bytes()
    for position in range(len(whole)):
        put(path, whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with pytest.raises(RefusedError):
            manifest.load(str(output))
    assert faults(dsguard.verify(output)) == [("container-corrupt", "dsguard.json")]


def test_a_manifest_cannot_name_a_file_outside_its_folder(output):
    loaded = manifest.load(str(output))
    loaded.listings["../a.h5"] = "0"
    put(output / "dsguard.json", loaded.encode())
    assert "outside its folder" in dsguard.verify(output).findings[0].message


@pytest.mark.parametrize("array", ["data", "label"])
def test_a_differing_value_or_label_is_traced(source, output, array):
    with h5py.File(source, "r+") as file:
        file[array][41] = 77
    (finding,) = dsguard.verify(output, against=source).failing
    assert (finding.rule, finding.message) == ("source-mismatch", "differs from the source's record 41")


def test_a_differing_attribute_or_other_array_is_found(source, output):
    with h5py.File(source, "r+") as file:
        file["data"].attrs["unit"] = "m"
        file["mean"] = np.zeros(4)
    assert {rule for rule, _ in faults(dsguard.verify(output, against=source))} == {"source-mismatch"}


def test_a_longer_source_is_not_the_source(source, output):
    (finding,) = dsguard.verify(output, against=numbered_hdf5(source, 101)).failing
    assert "the source has 101 records" in finding.message


def test_a_folder_without_a_manifest_is_bad_usage(tmp_path):
    with pytest.raises(UsageError, match=r"no dsguard\.json"):
        dsguard.verify(tmp_path)


def test_shards_are_no_repeats_of_their_source(tmp_path):
    for split, first in ("train", 0), ("val", 100):
        numbered_hdf5(tmp_path / f"{split}.h5", shape=(64,), first=first)
        dsguard.shard(tmp_path / f"{split}.h5", shards=2, shuffle=True)
    report = dsguard.scan(tmp_path, ignore=["unshuffled"])
    assert (len(report.datasets), report.findings) == (4, [])


def test_rotten_shards_are_not_sharded_again_under_fresh_checksums(output):
    shard = next(output.glob("*.h5"))
    put(shard, shard.read_bytes()[:-1] + b"\1")
    with pytest.raises(RefusedError, match="checksum"):
        dsguard.shard(output)
    assert [finding.fix for finding in dsguard.scan(output).failing] == [None]
