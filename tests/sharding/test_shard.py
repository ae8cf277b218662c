import json
import os
import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dsguard
from dsguard import RefusedError, UnfinishedError, UsageError
from dsguard.errors import MissingFileError
from dsguard.sharding import order, proof
from tests.builders import cut, image, image_folder, numbered_hdf5, put, row_numbers, snapshot


def test_default_output_and_manifest(tmp_path):
    result = dsguard.shard(numbered_hdf5(tmp_path / "big.h5"), max_elems=150, shuffle=True)
    names = [f"big-0000{index}-of-00003.h5" for index in range(3)]
    output = tmp_path / "big.shards"
    assert sorted(os.listdir(tmp_path)) == ["big.h5", "big.shards"]
    assert (output / "shards.txt").read_text().split() == [str(output / name) for name in names]
    manifest = json.loads((output / "dsguard.json").read_text())
    assert [manifest[key] for key in ("schema", "format", "records", "seed", "dropped")] == [
        1,
        "hdf5",
        100,
        0,
        [],
    ]
    assert [(s["path"], s["split"], s["records"]) for s in manifest["shards"]] == [
        (name, None, records) for name, records in zip(names, (34, 33, 33), strict=True)
    ]
    assert np.concatenate(row_numbers(result.paths)).tolist() == order.permutation(100, 0).tolist()


@pytest.mark.parametrize(
    ("shape", "storage"),
    [((4,), {}), ((600,), {}), ((600,), {"compression": "gzip", "chunks": (16, 600)})],
    ids=["small rows", "picked rows", "compressed"],
)
def test_order_is_the_same_for_any_jobs_buffer_and_route(tmp_path, shape, storage):
    for index in range(3):
        numbered_hdf5(tmp_path / f"in/part_{index}.h5", 400, shape, first=400 * index, **storage)
    for jobs, buffer in (1, "64kB"), (2, "1GB"):
        output = tmp_path / f"out{jobs}"
        result = dsguard.shard(
            tmp_path / "in", output=output, shards=2, shuffle=True, seed=9, jobs=jobs, buffer=buffer
        )
        assert np.concatenate(row_numbers(result.paths)).tolist() == order.permutation(1200, 9).tolist()


def test_neighbouring_rows_of_varying_length_are_picked(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("data", (12,), h5py.vlen_dtype("f4"), chunks=(12,))
        for row in range(12):
            data[row] = np.full(2000 + row, row)
    # This seed leaves three rows in a run, so the ranges that are read differ in size.
    (shard,) = dsguard.shard(tmp_path / "a.h5", shards=1, shuffle=True, seed=9, jobs=1).paths
    with h5py.File(shard) as file:
        assert [row[0] for row in file["data"]] == order.permutation(12, 9).tolist()


def test_a_read_back_that_misses_a_file_does_not_pass(tmp_path):
    def read_back():
        yield 0.5
        raise MissingFileError("a.idx: no such file")

    put(tmp_path / "a.rec", b"records")
    with pytest.raises(UnfinishedError, match="read back"):
        proof.checksums_behind(str(tmp_path), read_back(), evicts=False)


def test_buckets_that_outgrow_the_page_cache_give_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.storage.disk.cache_bytes", lambda: 100_000)
    source = numbered_hdf5(tmp_path / "a.h5", 1200, (600,))
    result = dsguard.shard(source, shards=2, shuffle=True, buffer="1MB")
    assert np.concatenate(row_numbers(result.paths)).tolist() == order.permutation(1200, 0).tolist()


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(
    rows=st.integers(2, 120),
    shape=st.lists(st.integers(1, 9), max_size=3),
    dtype=st.sampled_from(["u1", "i2", ">i4", "f2", "f8"]),
    compression=st.sampled_from([None, "gzip", "lzf"]),
    most=st.integers(20, 60),
    to=st.sampled_from([None, "npy", "parquet", "tfrecord", "webdataset"]),
    seed=st.integers(0, 99),
)
def test_any_array_survives_a_round_trip(tmp_path_factory, rows, shape, dtype, compression, most, to, seed):
    folder = tmp_path_factory.mktemp("property")
    source = numbered_hdf5(folder / "a.h5", rows, shape, dtype=dtype, compression=compression)
    result = dsguard.shard(source, max_records=most, shuffle=True, seed=seed, to=to)
    assert max(shard.records for shard in result.shards) <= most
    assert dsguard.verify(result.output, against=source).ok
    if to is None:
        assert sorted(np.concatenate(row_numbers(result.paths))) == list(range(rows))


def test_stratify_gives_every_shard_the_class_mix(tmp_path):
    result = dsguard.shard(numbered_hdf5(tmp_path / "a.h5"), shards=4, shuffle=True, stratify=True)
    for numbers in row_numbers(result.paths):
        assert set(Counter(number % 5 for number in numbers).values()) == {5}


def test_splits_get_their_own_folders(tmp_path):
    numbered_hdf5(tmp_path / "set/train.h5", 30)
    numbered_hdf5(tmp_path / "set/val.h5", 10, first=30)
    result = dsguard.shard(tmp_path / "set", max_records=20, shuffle=True)
    assert [os.path.dirname(shard.path) for shard in result.shards] == ["train", "train", "val"]
    assert sorted(row_numbers(result.paths)[2]) == list(range(30, 40))
    assert (tmp_path / "set.shards/val/shards.txt").read_text().split() == result.paths[2:]
    assert dsguard.verify(result.output, against=tmp_path / "set").ok


def test_separate_files_of_one_name_stay_apart(tmp_path):
    for first, folder in enumerate("ab"):
        numbered_hdf5(tmp_path / f"set/{folder}/train.h5", 5, first=5 * first)
    result = dsguard.shard(tmp_path / "set", separate=True)
    assert [shard.split for shard in result.shards] == ["a_train_h5", "b_train_h5"]
    assert dsguard.verify(result.output, against=tmp_path / "set").ok


def test_separate_files_that_differ_only_in_punctuation_stay_apart(tmp_path):
    for first, name in enumerate(["a b", "a_b"]):
        numbered_hdf5(tmp_path / f"set/{name}.h5", 5, first=5 * first)
    assert [shard.records for shard in dsguard.shard(tmp_path / "set", separate=True).shards] == [5, 5]


def test_several_sources_go_in_the_order_given(tmp_path):
    sources = [numbered_hdf5(tmp_path / "b.h5", 5), numbered_hdf5(tmp_path / "a.h5", 5, first=5)]
    with pytest.raises(UsageError, match="-o"):
        dsguard.shard(sources)
    result = dsguard.shard(sources, output=tmp_path / "out")
    assert row_numbers(result.paths) == [list(range(10))]
    origin = dsguard.trace(result.paths[0], 7)
    assert (origin.file, origin.position, origin.record) == (str(sources[1]), 2, 7)
    assert dsguard.verify(result.output, against=sources[::-1]).ok


def test_dry_run_writes_nothing(cli, tmp_path):
    numbered_hdf5(tmp_path / "a.h5")
    run = cli("shard", "a.h5", "--max-elems", "2e2", "--dry-run")
    assert (run.returncode, os.listdir(tmp_path)) == (0, ["a.h5"])
    for words in "a-00001-of-00002.h5  50 records", "--max-elems 200", "Caffe needs 1 kB":
        assert words in run.stdout


def test_nothing_is_replaced(tmp_path):
    source = numbered_hdf5(tmp_path / "a.h5")
    result = dsguard.shard(source, shards=2)
    before = snapshot(tmp_path)
    assert dsguard.shard(source, shards=2, jobs=1).status == "already-written"
    with pytest.raises(UsageError, match="other options"):
        dsguard.shard(source, shards=3)
    with pytest.raises(UsageError, match="exists"):
        dsguard.shard(source, output=tmp_path)
    assert snapshot(tmp_path) == before
    os.unlink(result.paths[0])
    with pytest.raises(RefusedError, match="not there"):
        dsguard.shard(source, shards=2)
    with pytest.raises(UsageError, match="before it changed"):
        dsguard.shard(numbered_hdf5(source, first=1), shards=2)


def test_output_inside_the_source_is_refused(tmp_path):
    source = image_folder(tmp_path / "photos")
    (tmp_path / "link").symlink_to(source)
    for output in source / "out", tmp_path / "link/cat/out":
        with pytest.raises(UsageError, match="inside the source"):
            dsguard.shard(source, output=output)


def test_too_little_disk_stops_it_before_it_starts(tmp_path, monkeypatch):
    source = numbered_hdf5(tmp_path / "a.h5")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9, 9, 9))
    with pytest.raises(UnfinishedError, match="9 bytes are free"):
        dsguard.shard(source)
    assert os.listdir(tmp_path) == ["a.h5"]


def test_dropped_records_are_listed_and_verified(tmp_path):
    source = image_folder(tmp_path / "photos")
    put(source / "dog/003.jpg", cut(image(3)))
    put(source / "dog/005.jpg", image(1))
    result = dsguard.shard(source, to="recordio", drop_bad=True, drop=["duplicate"])
    assert [(entry.record, entry.key, entry.rule) for entry in result.dropped] == [
        (7, "dog/003.jpg", "image-undecodable"),
        (8, "dog/005.jpg", "duplicate"),
    ]
    assert result.manifest.classes == ["cat", "dog"]
    assert dsguard.trace(result.paths[0], 7).key == "dog/007.jpg"
    assert dsguard.verify(result.output, against=source).ok


@pytest.mark.parametrize("target", ["hdf5", "lmdb", "recordio"])
def test_resize_gives_one_size_and_verify_says_what_it_cannot_prove(tmp_path, target):
    source = image_folder(tmp_path / "photos")
    put(source / "cat/odd.png", image(50, "PNG", 20, 70, channels=1))
    result = dsguard.shard(source, to=target, resize="24x40")
    scanned = dsguard.scan(result.output, crop=24, framework="caffe" if target == "lmdb" else None)
    assert scanned.ok
    assert {*scanned.datasets[0].facts["width"]} == {40}
    report = dsguard.verify(result.output, against=source)
    assert [(finding.rule, "resized" in finding.message) for finding in report.findings] == [
        ("unchecked", True)
    ]
