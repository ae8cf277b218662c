import io
import json
import tarfile

import numpy as np
import pytest

import dsguard
from tests.builders import cut, found, image, put, samples
from tests.formats.contract import ContainerContract
from tests.formats.readout import read_out
from tests.formats.webdataset.builders import archive, entry, labelled, members_of, npy


class TestContract(ContainerContract):
    format = "webdataset"

    def build(self, folder, records):
        return put(folder / "data.tar", archive(labelled(records)))

    def load(self, shard):
        values = [value for _, value in members_of(shard)]
        return list(zip(values[::2], map(int, values[1::2]), strict=True))


@pytest.fixture
def read(tmp_path):
    return lambda members: read_out("webdataset", put(tmp_path / "a.tar", archive(members)))


@pytest.fixture
def scan(tmp_path):
    return lambda members, **options: dsguard.scan(put(tmp_path / "a.tar", archive(members)), **options)


def test_key_ends_at_the_first_dot_of_the_last_component(read):
    names = ["d.v1/a.seg.PNG", "d.v1/a.txt", "__meta__/x.json", "README", "d.v1/b.txt", "d.v1/b.seg.png"]
    out = read([(name, b"x") for name in names])
    assert out.keys == ["d.v1/a", "d.v1/b"]
    assert list(out.contents[0].fields) == ["seg.png", "txt"]
    assert [(f.rule, f.severity) for f in out.findings] == [("stray-file", "note")]


def test_missing_and_extra_fields_are_named(scan):
    members = labelled(8)
    del members[5]
    assert sorted(found(scan([*members, ("007.txt", b"a")]))) == [
        ("shape-mismatch", 2),
        ("shape-mismatch", 7),
    ]


def test_a_shard_that_lacks_a_field_throughout_is_reported(tmp_path):
    put(tmp_path / "s-0.tar", archive(labelled(6)))
    put(tmp_path / "s-1.tar", archive(labelled(samples(2, first_seed=9))[::2]))
    assert [(f.rule, f.records) for f in dsguard.scan(tmp_path).findings] == [("shape-mismatch", range(6, 8))]


def test_jpg_and_png_are_one_field(scan):
    members = labelled(6)
    members[2] = ("001.png", image(99, "PNG"))
    members[4] = ("002.jpg", image(98, "PNG"))
    assert found(scan(members)) == [("image-format-mismatch", 2)]


def test_key_that_comes_back(read):
    members = labelled(6)
    members.append(members.pop(1))
    assert [(f.cause, f.record) for f in read(members).findings] == [("key-returns", 6)]


def test_unsorted_folder_is_samples_and_not_an_image_folder(read):
    members = [(f"d/{name}", value) for name, value in labelled(6)]
    out = read(members[::2] + members[1::2])
    assert [f.record for f in out.findings if f.cause == "key-returns"] == list(range(6, 12))


def test_repeated_field(read):
    out = read([*labelled(3), ("002.JPG", image(7))])
    assert out.faults == [("container-corrupt", 2)]
    assert "jpg twice" in out.messages


@pytest.mark.parametrize(("folder", "severity"), [("d/", "warning"), ("", "note"), ("./", "note")])
def test_macos_companions_are_one_finding(read, folder, severity):
    pairs = (((f"{folder}._{name}", b"\0\5\x16\7"), (folder + name, value)) for name, value in labelled(3))
    out = read([member for pair in pairs for member in pair])
    assert len(out.keys) == 3
    assert [(f.rule, f.severity, "holds 6 " in f.message) for f in out.findings] == [
        ("stray-file", severity, True)
    ]


def test_link_in_place_of_a_field(read):
    assert ("stray-file", None) in read([*labelled(3), entry("003.jpg", tarfile.LNKTYPE, "000.jpg")]).faults


def test_dot_in_a_base_name_is_explained_and_renamed(scan, tmp_path):
    report = scan([("a.1.jpg", image(0)), ("a.1.cls", b"0"), ("b.jpg", image(1)), ("b.cls", b"1")])
    assert found(report) == [("shape-mismatch", 0)]
    assert "the key a with the fields 1.cls, 1.jpg" in report.findings[0].message
    (shard,) = dsguard.shard(tmp_path / "a.tar").paths
    assert [name for name, _ in members_of(shard)] == ["a_1.jpg", "a_1.cls", "b.jpg", "b.cls"]


def test_dots_in_every_base_name(read):
    out = read([(f"take {n}. mix{n}.{field}", b"{}") for n in range(4) for field in ("json", "mp3")])
    assert [f.cause for f in out.findings] == ["dotted-name"] * 4


@pytest.mark.parametrize(
    ("field", "good", "bad", "rule"),
    [
        ("cls", b" 3\n", b"cat", "label-range"),
        ("cls", b"1", b"", "label-range"),
        ("json", b"{}", b"{", "shape-mismatch"),
        ("txt", "é".encode(), b"\xe9", "shape-mismatch"),
        ("npy", npy(np.ones(4)), npy(np.ones(4))[:-1], "shape-mismatch"),
        ("npy", npy(np.ones(4)), b"junk", "shape-mismatch"),
        ("txt.gz", archive([], "w:gz"), archive([], "w:gz")[:-4], "shape-mismatch"),
    ],
    ids=range(7),
)
def test_member_that_does_not_decode(read, field, good, bad, rule):
    assert read([(f"{n}.{field}", bad if n == 2 else good) for n in range(4)]).faults == [(rule, 2)]


def test_arrays_are_checked(scan):
    arrays = [np.full((2, 3), float(n)) for n in range(12)]
    arrays[3], arrays[7][0, 1], arrays[8] = np.ones((2, 4)), np.nan, np.asfortranarray(arrays[8])
    report = scan([(f"{n}.npy", npy(array)) for n, array in enumerate(arrays)])
    assert sorted(found(report)) == [("non-finite", 7), ("shape-mismatch", 3)]


def test_another_dtype_is_found_in_a_batch_of_its_own(scan):
    arrays = [*np.random.default_rng(0).random((300, 2, 3), "f4"), np.full((2, 3), 0.5)]
    report = scan([(f"{n}.npy", npy(array)) for n, array in enumerate(arrays)])
    assert found(report) == [("shape-mismatch", 300)]
    assert "npy as 2-D float64" in report.findings[0].message


def test_lengths_that_vary_by_nature_are_no_finding(scan):
    assert found(scan([(f"{n}.npy", npy(np.ones((n + 1, 2)))) for n in range(12)])) == []


def test_pickles_stay_bytes(read):
    out = read([("0.npy", npy(np.array([{}], object))), ("0.pyd", b"\x80\x04junk")])
    assert [field.role for field in out.contents[0].fields.values()] == ["bytes", "bytes"]


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("sizes.json", lambda count: {"a.tar": count}),
        ("shardindex.json", lambda count: {"shardlist": [{"url": "s3://b/a.tar", "nsamples": count}]}),
        (
            "_info.json",
            lambda count: {"splits": {"train": {"filenames": ["a.tar"], "shard_lengths": [count]}}},
        ),
        ("a_stats.json", lambda count: {"count": 9, "successes": count}),
    ],
)
def test_stored_counts(read, tmp_path, name, document):
    put(tmp_path / name, json.dumps(document(3)))
    assert read(labelled(3)).faults == []
    put(tmp_path / name, json.dumps(document(30)))
    out = read(labelled(3))
    assert (out.faults, out.parts[0].companions) == ([("count-mismatch", None)], (str(tmp_path / name),))


def test_shards_get_counts_and_keys_that_are_unique(tmp_path):
    long = "é" * 70 + "/"
    for index in range(2):
        members = labelled(samples(3, first_seed=3 * index))
        put(tmp_path / "in" / f"s-{index}.tar.gz", archive([(long + n, v) for n, v in members], "w:gz"))
    (shard,) = dsguard.shard(tmp_path / "in", output=tmp_path / "out").paths
    names = [name for name, _ in members_of(shard)]
    assert (len(set(names)), names[0]) == (12, f"{long}000.jpg")
    assert list(json.loads((tmp_path / "out/sizes.json").read_text()).values()) == [6]
    assert json.loads((tmp_path / "out/shardindex.json").read_text())["shardlist"][0]["nsamples"] == 6
    assert dsguard.scan(tmp_path / "out").findings == []


def test_dali_cannot_read_a_compressed_tar(tmp_path):
    path = put(tmp_path / "a.tgz", archive(labelled(4), "w:gz"))
    assert (dsguard.scan(path).ok, dsguard.scan(path, framework="dali").ok) == (True, False)


def folder_members():
    paths = [f"./set/{s}/{c}/{c}.{n}.jpg" for s in ("train", "val") for c in ("dog", "cat") for n in range(3)]
    return [entry("./set", tarfile.DIRTYPE), *((path, image(seed)) for seed, path in enumerate(paths))]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_image_folder_keeps_its_splits_and_labels(tmp_path, mode):
    members = folder_members()
    path = put(tmp_path / "pets.tar", archive(members, mode))
    report = dsguard.scan(path)
    assert found(report) == []
    assert [(d.split, d.records, d.classes) for d in report.datasets] == [
        ("train", 6, ("cat", "dog")),
        ("val", 6, ("cat", "dog")),
    ]
    written = members_of(dsguard.shard(path).paths[0])
    assert written[:2] == [("set/train/dog/dog_0.jpg", members[1][1]), ("set/train/dog/dog_0.cls", b"1")]
    assert dsguard.verify(tmp_path / "pets.shards", against=path).ok
    mixed = members_of(dsguard.shard(path, output=tmp_path / "mixed", shuffle=True).paths[0])
    assert mixed != written
    assert sorted(mixed) == sorted(written)


def test_faults_in_an_image_folder(scan, tmp_path):
    members = folder_members()
    members[2] = (members[2][0], cut(members[2][1]))
    assert [(f.rule, f.key) for f in scan(members).failing] == [
        ("image-undecodable", "set/train/dog/dog.1.jpg")
    ]
    path = put(tmp_path / "cut.tar", archive(folder_members())[:20480])
    assert {rule for rule, _ in read_out("webdataset", path).faults} == {"container-corrupt"}


@pytest.mark.parametrize(
    "names",
    [
        ["p/setup.py", "p/README.md", "p/LICENSE", "p/p/__init__.py", "p/p/data.json", "p/logo.png"],
        ["a.c", "a.h", "b.c", "b.h"],
        ["n01.tar", "n02.tar"],
        ["notes.txt", "config.json"],
        ["cifar/data_batch_1", "cifar/data_batch_2", "cifar/batches.meta"],
    ],
)
def test_archive_without_samples_is_unchecked(read, names):
    assert read([(name, b"x") for name in names]).faults == [("unchecked", None)]


def test_torch_checkpoint_is_no_damaged_archive(tmp_path):
    assert read_out("webdataset", put(tmp_path / "best.pth.tar", b"PK\3\4" + bytes(600))).parts == []


def test_arrays_convert_to_npy_members(tmp_path):
    np.savez(tmp_path / "a.npz", data=np.arange(12.0).reshape(3, 2, 2), label=np.arange(3))
    written = members_of(dsguard.shard(tmp_path / "a.npz", to="webdataset").paths[0])
    assert [name for name, _ in written[2:4]] == ["000000001.data.npy", "000000001.cls"]
    assert np.load(io.BytesIO(written[2][1])).tolist() == [[4, 5], [6, 7]]


def test_corpus(corpus):
    report = dsguard.scan(corpus / "webdataset")
    assert (found(report), [d.records for d in report.datasets]) == ([], [1, 3, 100, 90, 100, 1000])
