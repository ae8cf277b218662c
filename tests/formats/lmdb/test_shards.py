import os
import pickle
import random
from pathlib import Path

import h5py
import msgpack
import numpy as np
import pytest

import dsguard
from dsguard.errors import RefusedError
from tests.builders import pixels, put, samples, snapshot
from tests.formats.contract import ContainerContract
from tests.formats.lmdb.builders import caffe, fields, folder2lmdb, load, scene_text, stylegan, write
from tests.formats.readout import read_out

RECORDS = samples(24)
IMAGES = [image for image, _ in RECORDS]


class TestLmdb(ContainerContract):
    format = "lmdb"

    def build(self, folder, records):
        return write(folder / "db", caffe(records)).parent

    def data_file(self, path):
        return path / "data.mdb"

    def load(self, shard):
        return [(datum[4], datum[5]) for datum in map(fields, load(shard).values())]


@pytest.fixture
def shard(tmp_path):
    def run(source, output="out", **options):
        source = write(tmp_path / "db", source).parent if isinstance(source, dict) else source
        result = dsguard.shard(source, output=tmp_path / output, jobs=1, **options)
        paths = list(map(Path, result.paths))
        assert not any(read_out("lmdb", path / "data.mdb").faults for path in paths)
        return paths

    return run


def test_faults_from_the_field_are_named_by_key(tmp_path):
    write(tmp_path / "junk", caffe([*RECORDS[:5], (b"junk", 0)]))
    write(tmp_path / "sizes", caffe([(bytes([w]) * 24 * w, 0, (3, 8, w)) for w in (8, 8, 9)]))
    findings = [(f.rule, f.key) for f in dsguard.scan(tmp_path).findings if f.severity != "note"]
    assert sorted(findings) == [("image-undecodable", "00000005_5.jpg"), ("shape-mismatch", "00000002_2.jpg")]


def test_reads_from_object_storage(tmp_path, bucket):
    file = write(tmp_path / "db", scene_text(IMAGES))
    remote = read_out("lmdb", bucket.upload(file.parent, "db") + "/data.mdb")
    assert (remote.findings, remote.records) == ([], read_out("lmdb", file).records)


def test_caffe_keys_get_new_numbers_and_keep_their_paths(shard):
    (path,) = shard(caffe(RECORDS), shuffle=True)
    assert os.listdir(path) == ["data.mdb"]
    assert (path / "data.mdb").read_bytes()[16:24] == b"\xde\xc0\xef\xbe\1\0\0\0"
    for row, (key, value) in enumerate(load(path).items()):
        assert key == b"%08d_%d.jpg" % (row, IMAGES.index(fields(value)[4]))


def test_bytes_do_not_depend_on_the_buffer(tmp_path, shard):
    source = write(
        tmp_path / "db", {b"%08d" % row: random.Random(row).randbytes(3000) for row in range(3000)}
    )
    small, large = (shard(source, str(size), shuffle=True, buffer=size)[0] for size in (1 << 20, 1 << 30))
    assert snapshot(small) == snapshot(large)


def test_scene_text_is_renumbered_and_gets_its_count(shard):
    given, pairs = scene_text(IMAGES), []
    del given[b"num-samples"]
    for entries in map(load, shard(given, shards=2, shuffle=True)):
        assert (entries[b"num-samples"], len(entries)) == (b"12", 25)
        pairs += [(entries[b"image-%09d" % n], entries[b"label-%09d" % n]) for n in range(1, 13)]
    assert sorted(pairs) == sorted((image, f"wörd {n}".encode()) for n, image in enumerate(IMAGES, 1))


def test_stylegan_resolutions_move_together(shard):
    for entries in map(load, shard(stylegan(IMAGES), shards=2, shuffle=True)):
        assert entries[b"length"] == b"12"
        assert all(entries[b"8-%05d" % n][:-1] == entries[b"16-%05d" % n][:-2] for n in range(12))


@pytest.mark.parametrize("codec", [pickle, msgpack])
def test_folder2lmdb_gets_its_keys_and_length(shard, codec):
    records = []
    for entries in map(load, shard(folder2lmdb(RECORDS, codec.dumps), shards=2, shuffle=True)):
        keys = codec.loads(entries[b"__keys__"])
        assert (keys, codec.loads(entries[b"__len__"])) == ([b"%d" % n for n in range(12)], 12)
        records += [tuple(codec.loads(entries[key])) for key in keys]
    assert sorted(records) == sorted(RECORDS)


def test_basicsr_keeps_its_keys_and_lines(tmp_path, shard):
    given, merged = {b"%04d" % row: image for row, image in enumerate(IMAGES)}, {}
    put(tmp_path / "db/meta_info.txt", b"".join(key + b".png (32,32,3) 1\n" for key in given))
    for path in shard(given, shards=2, shuffle=True):
        lines = sorted((path / "meta_info.txt").read_bytes().splitlines())
        assert (path.suffix, lines) == (".lmdb", [key + b".png (32,32,3) 1" for key in load(path)])
        merged |= load(path)
    assert merged == given


def test_refuses_metadata_that_may_go_by_position(shard):
    with pytest.raises(RefusedError, match="labels"):
        shard({b"%d" % row: image for row, image in enumerate(IMAGES)} | {b"labels": bytes(24)}, shuffle=True)


def test_refuses_to_mix_conventions(tmp_path, shard):
    sources = [write(tmp_path / "a", caffe(RECORDS)).parent, write(tmp_path / "b", {b"0": IMAGES[0]}).parent]
    with pytest.raises(RefusedError, match="laid out differently"):
        shard(sources)


def test_cut_database_is_salvaged(tmp_path, shard):
    given = caffe(RECORDS * 10)
    file = write(tmp_path / "db", given, per_commit=100)
    os.truncate(file, file.stat().st_size // 2)
    salvaged = list(load(*shard(file.parent, drop_bad=True)).items())
    assert len(salvaged) > 80
    assert salvaged == list(given.items())[: len(salvaged)]


def arrays(path, **columns):
    with h5py.File(path, "w") as file:
        file.update(columns)
    return path


def test_pixels_become_planes_in_bgr_order(tmp_path, shard):
    images = np.stack([pixels(seed, 6, 8) for seed in range(3)])
    (path,) = shard(arrays(tmp_path / "a.h5", data=images, label=[0.0, 1, 300]), to="lmdb")
    planes = images[2, ..., ::-1].transpose(2, 0, 1).tobytes()
    assert fields(load(path)[b"00000002"]) == {1: 3, 2: 6, 3: 8, 4: planes, 5: 300, 7: 0}


def test_other_numbers_become_floats(tmp_path, shard):
    (path,) = shard(arrays(tmp_path / "a.h5", data=np.arange(12).reshape(3, 4), label=[0, 1, 2]), to="lmdb")
    assert fields(load(path)[b"00000001"]) == {
        1: 4,
        2: 1,
        3: 1,
        5: 1,
        6: np.arange(4, 8, dtype="f4").tobytes(),
    }


def test_resize_gives_raw_datums(shard):
    (path,) = shard(caffe(RECORDS), resize=(5, 7))
    assert {(d[1], d[2], d[3], len(d[4])) for d in map(fields, load(path).values())} == {(3, 5, 7, 105)}


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"label": np.ones((3, 9), "f4")}, "9 values"),
        ({"label": [0, 1, 2.5]}, "2.5"),
        ({"label": [0, 1, 2**31]}, "2147483648"),
        ({"label": [0, 1, 2], "data": np.full((3, 4), 0.1)}, "0.1"),
    ],
)
def test_refuses_what_would_be_lost(tmp_path, shard, columns, words):
    with pytest.raises(RefusedError, match=words):
        shard(arrays(tmp_path / "a.h5", **{"data": pixels(0, 3, 8, 8)} | columns), to="lmdb")
