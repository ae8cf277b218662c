"""Shards, as h5py and h5dump read them."""

import os
import shutil
import time

import h5py
import hdf5plugin
import numpy as np
import pytest

import dsguard
from dsguard.errors import RefusedError
from dsguard.formats import formats
from dsguard.formats.base import Block, Schema, Slot
from dsguard.model.columns import Blobs
from dsguard.model.records import Field, Role
from tests.formats.array_files import (
    batches,
    classes,
    h5dump_reads,
    joined,
    numbers,
    overwrite,
    save,
    store_blobs,
    survey,
)
from tests.formats.contract import ContainerContract

WRITER = formats()["hdf5"].writer


class TestContract(ContainerContract):
    format = "hdf5"

    def build(self, folder, records):
        with h5py.File(folder / "photos.h5", "w") as file:
            file["label"] = [label for _, label in records]
            store_blobs(file, "data", [data for data, _ in records])
        return folder / "photos.h5"

    def load(self, shard):
        with h5py.File(shard) as file:
            return [(data.tobytes(), label) for data, label in zip(file["data"], file["label"], strict=True)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def copied(path, rows, part=0, step=7, **hints):
    """A shard of some rows, written without the engine and given to the writer a few at a time."""
    source = survey(path, **hints)[part]
    target, shard = WRITER.copier([source]), path.with_name(f"shard{part}.h5")
    lots = [
        formats()["hdf5"].pick(source, np.array(rows[at : at + step]), None)
        for at in range(0, len(rows), step)
    ]
    blocks = (Block(batch.count, batch.stored, None) for batch in batches(lots))
    target.write(str(shard), Slot(0, 0, len(rows), 0, threads=2), blocks)
    assert target.differences(str(shard)) == []
    return shard, target


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunks": (4, 3, 5), "maxshape": (None, 6, 10)},
        {"chunks": (16, 4, 4), "compression": "gzip", "compression_opts": 7, "shuffle": True, "fillvalue": 3},
        {"chunks": (3, 6, 10), "compression": "lzf", "fletcher32": True},
        {"chunks": (8, 6, 10), "compression": "szip"},
        {"chunks": (8, 6, 10), "scaleoffset": 0},
        {"chunks": (8, 6, 10), **hdf5plugin.Blosc("zstd", 3)},
        {"chunks": (8, 6, 10), **hdf5plugin.Blosc2()},
        {"chunks": (8, 6, 10), **hdf5plugin.Bitshuffle(cname="zstd")},
    ],
)
def test_storage_is_kept(path, options):
    values, rows = numbers(60, 6, 10, dtype=">i2"), np.random.default_rng(0).permutation(60)[:37]
    shard, _ = copied(save(path, {"data": values}, **options), rows)
    with h5py.File(path) as source, h5py.File(shard) as copy:
        old, new = source["data"], copy["data"]
        assert np.array_equal(new, values[rows])
        for setting in ("dtype", "chunks", "fillvalue", "filter_ids", "compression_opts"):
            assert getattr(new, setting) == getattr(old, setting)
        assert new.maxshape[0] == (None if "maxshape" in options else 37)


@pytest.mark.parametrize("options", [{"scaleoffset": 2}, hdf5plugin.Zfp(accuracy=0.1)])
def test_lossy_compression_is_not_applied_twice(path, options):
    shard, target = copied(save(path, {"data": numbers(20, 8, 8)}, **options), [7, 3, 11])
    assert np.array_equal(joined([shard], "data"), joined([path], "data")[[7, 3, 11]])
    assert "gzip in place of" in target.notes[0]


@pytest.mark.parametrize("kinds", ["noise", "words", "blank words", "noise words"])
def test_gzip_chunks_are_about_as_small_as_the_sources(path, kinds):
    random = np.random.default_rng(0)
    rows = {
        "noise": lambda: random.normal(size=30_000),
        "words": lambda: random.normal(size=(200, 5))[random.integers(200, size=6000)].ravel(),
        "blank": lambda: np.zeros(30_000),
    }
    values = np.array([rows[kind]() for kind in kinds.split() * 4], "f4")
    shard, _ = copied(
        save(path, {"data": values}, chunks=(1, 30_000), compression="gzip"), range(len(values))
    )
    with h5py.File(path) as source, h5py.File(shard) as copy:
        assert np.array_equal(copy["data"], values)
        assert copy["data"].id.get_storage_size() < 1.02 * source["data"].id.get_storage_size()


@pytest.mark.parametrize(("level", "least", "most"), [(4, 1.02, 1.1), (6, 0.9, 1.01)])
def test_only_a_low_gzip_level_trades_size_for_time(path, level, least, most):
    walks = np.random.default_rng(0).integers(-5, 6, (4, 30_000)).cumsum(axis=1).astype("u1")
    shard, _ = copied(save(path, {"data": walks}, chunks=(1, 30_000), compression=level), range(4))
    with h5py.File(path) as source, h5py.File(shard) as copy:
        assert np.array_equal(copy["data"], walks)
        assert least < copy["data"].id.get_storage_size() / source["data"].id.get_storage_size() < most


def test_the_order_of_threads_does_not_choose_the_compressor(path, monkeypatch):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", (3, 3000), "f4", chunks=(1, 3000), compression="gzip")
        data[1], data[2] = np.random.default_rng(0).normal(size=3000), np.arange(3000) % 7
    monkeypatch.setattr("dsguard.formats.hdf5.sinks.TASK_BYTES", 1)
    written = []
    for step in 1, -1:
        monkeypatch.setattr(
            "concurrent.futures.ThreadPoolExecutor.map",
            lambda _, pack, lots, step=step: [*map(pack, lots[::step])][::step],
        )
        shard, _ = copied(path, range(3))
        written.append(shard.read_bytes())
        shard.unlink()
    assert written[0] == written[1]


def test_chunks_fit_the_shard_and_suit_row_reads(path):
    with h5py.File(path, "w") as file:
        file.create_dataset(
            "data", data=numbers(100, 30_000, dtype="u1"), chunks=(100, 500), compression="gzip"
        )
        file.create_dataset("label", data=classes(100), chunks=(100,))
    with h5py.File(copied(path, range(10))[0]) as copy:
        assert (copy["data"].chunks, copy["label"].chunks) == ((4, 30_000), (10,))


def build_everything(path):
    with h5py.File(path, "w", libver="latest", userblock_size=512, track_order=True) as file:
        file.create_dataset("data", data=numbers(20, 3), compression="gzip")
        file["label"] = np.array(classes(20), h5py.enum_dtype({"a": 0, "b": 1, "c": 2}, "i1"))
        file["flag"] = classes(20) == 1
        file["group/words"] = [["a" * row, "é"] for row in range(20)]
        nested = np.dtype([("id", "u1"), ("name", h5py.string_dtype()), ("box", h5py.vlen_dtype("f4"))])
        file["group/nested"] = np.array([(row, f"n{row}", np.ones(row, "f4")) for row in range(20)], nested)
        file["group/padded"] = np.ones(20, np.dtype([("a", "u1"), ("b", "f8", 2)], align=True))
        file["mean"], file["version"], file["nothing"] = numbers(3), "1.0", h5py.Empty("f4")
        file["type"] = np.dtype("f2")
        file["soft"], file["group/hard"] = h5py.SoftLink("/data"), file["mean"]
        file.create_group("empty").attrs.update(large=numbers(30_000), none=h5py.Empty("i4"), text=["é", ""])
        file.attrs.update(zebra=np.bytes_(b"first"), apple=True, rows=20, source=file["mean"].ref)
        file["mean"].make_scale("channel")
        file["data"].dims[1].attach_scale(file["mean"])
    overwrite(path, 0, b"a user block")
    return path


def test_everything_else_is_kept(path):
    shard, target = copied(build_everything(path), [5, 2])
    with h5py.File(shard) as copy:
        assert list(copy.attrs) == ["zebra", "apple", "rows", "source"]
        assert h5py.check_enum_dtype(copy["label"].dtype) == {"a": 0, "b": 1, "c": 2}
        assert copy["group/words"].asstr()[...].tolist() == [["aaaaa", "é"], ["aa", "é"]]
        assert (copy["group/nested"][1]["name"], copy["group/nested"][1]["box"].tolist()) == (b"n2", [1, 1])
        assert (copy["version"][()], copy["nothing"].shape, copy["type"].dtype) == (b"1.0", None, "f2")
        assert (copy.get("soft", getlink=True).path, copy["group/hard"]) == ("/data", copy["mean"])
        assert np.array_equal(copy["empty"].attrs["large"], numbers(30_000))
        assert copy[copy.attrs["source"]] == copy["data"].dims[1]["channel"] == copy["mean"]
    assert shard.read_bytes().startswith(b"a user block")
    assert any("attribute rows" in note for note in target.notes)
    assert "hdf5-2.0" not in survey(shard)[0].traits


@pytest.mark.skipif(not shutil.which("h5dump"), reason="h5dump is not installed")
def test_the_system_library_reads_a_shard_of_a_new_file(path):
    assert h5dump_reads(copied(build_everything(path), [5, 2])[0])


def test_same_rows_give_the_same_bytes_at_any_time(path):
    with h5py.File(build_everything(path), "r+") as file:
        # HDF5 stamps a named type with the time, and h5py has no way to stop it.
        del file["type"]
    shard, _ = copied(path, range(9))
    first = shard.read_bytes()
    shard.unlink()
    time.sleep(1)
    assert copied(path, range(9))[0].read_bytes() == first


def test_differences_are_named(path):
    shard, target = copied(build_everything(path), [1])
    with h5py.File(shard, "r+") as copy:
        copy["mean"][0], copy.attrs["apple"], copy["new"] = 0, False, 1
        del copy["version"]
    assert sorted(target.differences(str(shard))) == [
        "/ differs in the attribute apple",
        "/mean holds other values",
        "/new is extra",
        "/version is missing",
    ]


def test_unwritten_rows_stay_unwritten(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (200, 5000), "f4", chunks=(10, 5000), fillvalue=-1)[:10] = 5
    shard, _ = copied(path, [3, 150, 4, *range(20, 120)])
    with h5py.File(shard) as copy:
        assert (copy["data"][:3, 0].tolist(), copy["data"].id.get_num_chunks()) == ([5, -1, 5], 2)


def test_linked_rows_are_brought_in(path, tmp_path):
    save(tmp_path / "far.h5", {"rows": numbers(9, 2), "mean": numbers(2)})
    with h5py.File(path, "w") as file:
        file["data"], file["mean"] = h5py.ExternalLink("far.h5", "rows"), h5py.ExternalLink("far.h5", "mean")
    shard, _ = copied(path, [8, 1])
    os.remove(tmp_path / "far.h5")
    assert np.array_equal(joined([shard], "data"), numbers(9, 2)[[8, 1]])
    assert np.array_equal(joined([shard], "mean"), numbers(2))


def test_splits_get_their_own_shards(path, tmp_path):
    arrays = {"train/data": numbers(30, 4), "train/label": classes(30), "mean": numbers(4)}
    save(path, arrays | {"test/data": numbers(9, 4, seed=1), "test/label": classes(9)})
    result = dsguard.shard(path, output=tmp_path / "out", max_records=20, shuffle=True)
    members = []
    for shard in result.paths:
        with h5py.File(shard) as file:
            members.append((os.path.basename(os.path.dirname(shard)), sorted(file)))
    assert sorted(members) == [("test", ["mean", "test"]), *[("train", ["mean", "train"])] * 2]
    assert dsguard.verify(tmp_path / "out", against=path).ok


def test_says_what_named_arrays_leave_behind(path):
    save(path, {"X_train": numbers(9, 2), "y_train": classes(9), "X_test": numbers(4, 2), "ids": classes(9)})
    shard, target = copied(path, [0, 1], arrays=("X_train",), labels="y_train")
    with h5py.File(shard) as copy:
        assert {name: len(array) for name, array in copy.items()} == {"X_train": 2, "y_train": 2, "ids": 9}
    assert [note.rpartition(": ")[2] for note in target.notes] == ["X_test.", "ids."]


@pytest.mark.parametrize("obstacle", ["lengths", "references", "region", "sparse"])
def test_refuses_with_the_way_out(path, tmp_path, obstacle):
    with h5py.File(save(path, {"data": numbers(12, 3), "label": classes(12)}), "r+") as file:
        if obstacle == "lengths":
            file["label2"] = classes(11)
        elif obstacle == "references":
            file["pointers"] = np.array([file["data"].ref], h5py.ref_dtype)
        elif obstacle == "region":
            file.attrs["best"] = file["data"].regionref[2:4]
        else:
            file["matrix/data"], file["matrix/indices"], file["matrix/indptr"] = [1.0], [0], [0] * 12 + [1]
    with pytest.raises(RefusedError, match="--arrays"):
        dsguard.shard(path, output=tmp_path / "out", shuffle=True)
    result = dsguard.shard(path, output=tmp_path / "out", arrays=["data", "label"], shards=2)
    assert np.array_equal(joined(result.paths, "data"), numbers(12, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": numbers(5, 3, dtype="f8")}, "data is float64"),
        ({"data": numbers(5, 4)}, r"shape \(4,\)"),
        ({"mean": numbers(3, seed=1)}, "/mean holds other values"),
        ({"std": numbers(3)}, "/std is extra"),
        ({"label": classes(5)}, "has rows of data, label"),
    ],
)
def test_refuses_sources_that_conflict(tmp_path, change, message):
    arrays = {"data": numbers(5, 3), "mean": numbers(3)}
    parts = survey(save(tmp_path / "1.h5", arrays)) + survey(save(tmp_path / "2.h5", arrays | change))
    with pytest.raises(RefusedError, match=message):
        WRITER.copier(parts)


def test_whole_rows_of_a_cut_off_file_are_salvaged(path, tmp_path):
    save(path, {"label": classes(100), "data": numbers(100, 100), "mean": numbers(100, 100)[0, :99]})
    with h5py.File(path) as file:
        os.truncate(path, file["data"].id.get_offset() + 60 * 400 + 17)
    result = dsguard.shard(path, output=tmp_path / "out", drop_bad=True)
    assert np.array_equal(joined(result.paths, "data"), numbers(100, 100)[:60])
    assert np.array_equal(joined(result.paths, "label"), classes(60))


def test_conversion_follows_caffe(path):
    fields = {
        "image": Field(Role.IMAGE, Blobs.of([b"ab", b"cd"])),
        "cls": Field(Role.LABEL, np.array([True, False])),
        "meta/caption": Field(Role.TEXT, Blobs.of_text(["é", ""])),
        "data": Field(Role.ARRAY, Blobs.of([np.ones(2, "f4").tobytes(), b""]), dtype="float32"),
    }
    columns = {name: field.column for name, field in fields.items()}
    target = WRITER.converter(Schema(fields))
    target.write(str(path), Slot(0, 0, 2, 0), iter([Block(2, columns, None)]))
    with h5py.File(path) as file:
        assert [row.tobytes() for row in file["data"]] == [b"ab", b"cd"]
        assert (file["label"].dtype, file["label"][...].tolist()) == ("u1", [1, 0])
        assert file["meta_caption"].asstr()[...].tolist() == ["é", ""]
        assert [row.tolist() for row in file["data_"]] == [[1, 1], []]
    lacking = Block(2, columns | {"meta/caption": Blobs.of([b"a", None])}, None)
    with pytest.raises(RefusedError, match="have no meta_caption"):
        target.write(f"{path}.2", Slot(0, 0, 2, 0), iter([lacking]))


@pytest.mark.parametrize("in_compound", [False, True])
def test_big_endian_lists_keep_their_bytes(path, tmp_path, in_compound):
    lists = np.empty(5, h5py.vlen_dtype(np.dtype(">i4")))
    lists[:] = [np.arange(1, size + 2, dtype=">i4") for size in range(5)]
    values = np.zeros(5, [("list", lists.dtype), ("number", ">i4")]) if in_compound else lists
    if in_compound:
        values["list"] = lists
    with h5py.File(path, "w") as file:
        file["data"], file["rows"], file["constant"] = numbers(5, 4), values, values[:2]
        file.attrs["lists"] = values
    with h5py.File(dsguard.shard(path, output=tmp_path / "out").paths[0]) as file:
        for copy in (file["rows"][...], file["constant"][...], file.attrs["lists"]):
            assert (copy["list"] if in_compound else copy)[1].tobytes() == b"\0\0\0\1\0\0\0\2"
