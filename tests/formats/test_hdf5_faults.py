"""Damage and other faults, as a scan reports them."""

import ctypes
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import dsguard
from dsguard.errors import StorageError
from dsguard.formats.arrays import sides
from dsguard.formats.hdf5 import chunks, decoding, heap
from dsguard.storage.local import LocalFile
from tests.builders import cut, found, image
from tests.formats.array_files import batches, classes, numbers, overwrite, save, store_blobs, survey


def faults(path):
    """(rule, severity, first row, rows) of what the format itself finds."""
    findings = []
    for part in survey(path):
        findings += part.findings
        first = 0
        for batch in batches(part.spans):
            findings += [finding.shifted(first) for finding in batch.findings]
            first += batch.count
        findings += [finding for batch in batches(part.side_spans) for finding in batch.findings]
    return [(finding.rule, finding.severity, finding.record, finding.count) for finding in findings]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_damaged_chunk_costs_its_rows(path, options):
    save(path, {"data": numbers(80, 50)}, chunks=(10, 50), **options)
    with h5py.File(path) as file:
        offset = file["data"].id.get_chunk_info(5).byte_offset
    overwrite(path, offset + 20, bytes(16))
    assert faults(path) == [("container-corrupt", "error", 50, 10)]


def test_damaged_index_costs_only_the_rows_under_it(path):
    save(path, {"data": numbers(300, 4)}, chunks=(1, 4))
    data = path.read_bytes()
    overwrite(path, data.index(b"TREE\1\0", data.index(b"TREE\1\0") + 1), b"\0\0\0\0")
    ((rule, _, _, count),) = faults(path)
    assert (rule, count <= 64) == ("container-corrupt", True)


def test_chunk_that_a_damaged_key_hides_from_h5py(path):
    save(path, {"data": numbers(300, 4)}, chunks=(1, 4))
    second_key = path.read_bytes().index(b"TREE\1\1") + 24 + 40
    first_row = path.read_bytes()[second_key + 8]
    overwrite(path, second_key + 8, bytes([first_row + 2]))
    with h5py.File(path) as file:
        assert not file["data"][first_row].any()
    assert faults(path) == [("container-corrupt", "error", first_row, 2)]


def test_gzip_level_that_hdf5_refuses(path):
    save(path, {"data": numbers(20, 50)}, chunks=(20, 50), compression="gzip")
    overwrite(path, path.read_bytes().index(b"deflate") + 8, b"\x14")
    with h5py.File(path) as file, pytest.raises(OSError, match="filter"):
        file["data"][0]
    assert faults(path) == [("container-corrupt", "error", 0, 20)]


def test_damaged_address_of_the_driver_block(path):
    overwrite(save(path, {"data": numbers(9, 9)}), 50, b"\xfe")
    assert faults(path) == [("container-corrupt", "error", None, None)]


@pytest.mark.parametrize(
    ("name", "first", "options"),
    [("a%d.h5", "a0.h5", {"driver": "family", "memb_size": 2048}), ("a", "a-m.h5", {"driver": "split"})],
)
def test_piece_of_a_file_is_unchecked_and_not_damaged(tmp_path, name, first, options):
    with h5py.File(tmp_path / name, "w", **options) as file:
        file["data"] = numbers(90, 9)
    assert faults(tmp_path / first) == [("unchecked", "warning", None, None)]


@pytest.mark.parametrize("virtual", [False, True])
@pytest.mark.parametrize(
    ("named", "holder", "prefix", "is_found"),
    [
        ("b.h5", "link.h5", "", True),
        ("../real/b.h5", "view/folder/a.h5", "", True),
        ("/moved/b.h5", "real/a.h5", "", True),
        ("moved/b.h5", "real/a.h5", "", False),
        ("real/b.h5", "real/a.h5", ".", True),
    ],
)
def test_other_files_are_found_where_h5py_finds_them(
    tmp_path, monkeypatch, virtual, named, holder, prefix, is_found
):
    for folder in "real", "view":
        (tmp_path / folder).mkdir()
    (tmp_path / "link.h5").symlink_to("real/a.h5")
    (tmp_path / "view/folder").symlink_to("../real")
    if prefix:
        monkeypatch.setenv("HDF5_VDS_PREFIX" if virtual else "HDF5_EXT_PREFIX", str(tmp_path / prefix))
    save(tmp_path / "real/b.h5", {"50%b": numbers(9, 3)})
    with h5py.File(tmp_path / "real/a.h5", "w") as file:
        if virtual:
            layout = h5py.VirtualLayout((9, 3), "f4")
            layout[:] = h5py.VirtualSource(named, "50%%b", (9, 3))
            file.create_virtual_dataset("data", layout)
        else:
            file["data"] = h5py.ExternalLink(named, "50%b")
    with h5py.File(tmp_path / holder) as file:
        assert (file.get("data") is not None and file["data"][:].all()) == is_found
    assert [rule for rule, *_ in faults(tmp_path / holder)] == ["file-missing"] * (not is_found)


def test_damaged_heap_block_costs_its_values(path):
    with h5py.File(path, "w") as file:
        store_blobs(file, "data", [bytes([row + 1]) * 70_000 for row in range(6)])
    overwrite(path, path.read_bytes().index(b"\4" * 100) - 32, bytes(64))
    assert faults(path) == [("container-corrupt", "error", 3, 1)]


@pytest.mark.parametrize("options", [{}, {"chunks": (10, 100)}, {"chunks": (10, 100), "compression": "lzf"}])
def test_cut_off_file_says_how_much_is_missing(path, options):
    with h5py.File(path, "w") as file:
        file["label"] = classes(100)
        file.create_dataset("data", data=numbers(100, 100), **options)
    os.truncate(path, path.stat().st_size - 3900)
    assert "3.9 kB of" in survey(path)[0].findings[0].message
    assert faults(path) == [
        ("container-corrupt", "error", None, None),
        ("container-corrupt", "error", 90, 10),
    ]


@pytest.mark.parametrize("size", [8, 20, 100, 900])
def test_file_cut_within_its_headers(path, size):
    os.truncate(save(path, {"data": numbers(9, 9)}), size)
    assert {fault[:2] for fault in faults(path)} == {("container-corrupt", "error")}


def test_unwritten_rows(path):
    with h5py.File(path, "w") as file:
        array = file.create_dataset("data", (50, 8), "f4", chunks=(10, 4), fillvalue=7)
        array[:20], array[30:40, :4] = 1, 2
    assert sorted(faults(path)) == [
        ("rows-unwritten", "error", 20, 10),
        ("rows-unwritten", "error", 40, 10),
        ("rows-unwritten", "warning", 30, 10),
    ]
    (batch,) = batches(survey(path)[0].spans)
    with h5py.File(path) as file:
        assert (batch.lost, np.array_equal(batch.stored["data"], file["data"])) == (None, True)


def test_caffe_1322(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (250_000, 1, 128, 128), "f4")
        file["label"] = numbers(250_000, 9)
    report = dsguard.scan(path)
    assert {rule for rule, _ in found(report, "error")} == {"array-oversized", "rows-unwritten"}
    assert report.datasets[0].records == 250_000


@pytest.mark.parametrize("shape", [(10**12, 4), (10**6, 10**8), (2, 10**13), (2**50, 2**50)])
def test_claims_of_terabytes_become_findings_and_no_records(path, shape):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", shape, "f4", chunks=(1, 4))
    (part,) = survey(path)
    assert (part.records, part.spans, bool(part.findings), bool(part.immovable)) == (0, (), True, True)


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 300), "compression": "gzip"}])
def test_rows_too_large_to_be_records_are_still_read(path, monkeypatch, options):
    monkeypatch.setattr(sides, "MAX_ROW_BYTES", 2000)
    monkeypatch.setattr(sides, "SPAN_BYTES", 2000)
    values = numbers(2, 1000)
    (part,) = survey(save(path, {"data": values}, **options))
    read = np.concatenate([batch.stored["data"].ravel() for batch in batches(part.side_spans)])
    assert (part.records, "over the limit" in part.immovable) == (0, True)
    assert np.array_equal(read[read != 0], values.ravel())


def test_virtual_rows_without_a_sound_source(path, tmp_path):
    layout = h5py.VirtualLayout((50, 3), "f4")
    for index, name in enumerate(["good", "gone", "short", "other"]):
        layout[10 * index : 10 * index + 10] = h5py.VirtualSource(f"{name}.h5", "rows", (12, 3))[2:]
    save(tmp_path / "good.h5", {"rows": numbers(12, 3)})
    save(tmp_path / "short.h5", {"rows": numbers(8, 3)})
    save(tmp_path / "other.h5", {"unrelated": numbers(12, 3)})
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)
    assert sorted(faults(path), key=lambda fault: fault[2]) == [
        ("file-missing", "error", 10, 10),
        ("container-corrupt", "error", 26, 4),
        ("file-missing", "error", 30, 10),
        ("rows-unwritten", "error", 40, 10),
    ]


def test_missing_linked_and_raw_files(path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (4, 2), "u1", external=[("pipe", 0, 8)])
        file["label"], file["more"] = h5py.ExternalLink("gone.h5", "label"), h5py.ExternalLink("pipe", "/")
    assert faults(path) == [("file-missing", "error", None, None)] * 2 + [("file-missing", "error", 0, 4)]


def test_unknown_filter_is_unchecked(path):
    with h5py.File(path, "w") as file:
        array = file.create_dataset(
            "data", (4, 2), "u1", chunks=(4, 2), compression=305, allow_unknown_filter=True
        )
        array.id.write_direct_chunk((0, 0), b"packed")
    report = dsguard.scan(path)
    assert (report.exit_code, found(report), report.datasets[0].checked) == (3, [("unchecked", 0)], 0)
    assert "lzo" in next(finding.message for finding in report.findings if finding.rule == "unchecked")


@pytest.mark.parametrize(("version", "severity"), [("latest", "error"), ("earliest", "warning")])
def test_file_of_a_dead_writer(path, version, severity):
    script = (
        f"import h5py, os; file = h5py.File({str(path)!r}, 'w', libver={version!r});"
        "file['data'] = [[1.0]] * 9; file.flush(); file['late'] = [2.0] * 99_999; os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (faults(path), survey(path)[0].records) == ([("container-corrupt", severity, None, None)], 9)


def test_a_value_over_the_limit_is_unchecked(path, monkeypatch):
    with h5py.File(path, "w") as file:
        store_blobs(file, "data", [bytes(9000) if row == 3 else b"short" for row in range(6)])
    monkeypatch.setattr(heap, "MAX_BLOCK_BYTES", 8192)
    assert {rule for rule, *_ in faults(path)} == {"unchecked"}


def test_large_chunks_may_be_unfiltered_at_the_edge(path, monkeypatch):
    library = ctypes.CDLL(h5py.h5p.__file__)
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_chunk((8, 50))
    options.set_deflate(1)
    dont_filter_partial_chunks = 2
    library.H5Pset_chunk_opts(ctypes.c_int64(options.id), dont_filter_partial_chunks)
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("data", data=numbers(10, 50), dcpl=options)
    for module in chunks, decoding:
        monkeypatch.setattr(module, "HELD_BYTES", 100)
    assert faults(path) == []


def test_failed_read_is_never_damage(path, monkeypatch):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=numbers(200, 90), chunks=(1, 90), compression="lzf")
    real, calls, fatal = LocalFile._read_into, [], None

    def failing(self, offset, target):
        calls.append(offset)
        if len(calls) == fatal:
            raise StorageError("the disk failed")
        real(self, offset, target)

    monkeypatch.setattr(LocalFile, "_read_into", failing)
    assert faults(path) == []
    for fatal in range(1, len(calls) + 1):  # noqa: B007
        calls.clear()
        with pytest.raises(StorageError):
            faults(path)


def test_nan_in_records_tables_and_weights(path):
    data, weights, table = numbers(30, 4), numbers(7, 5), np.zeros(30, [("id", "u1"), ("value", ">f8")])
    data[3, 0], weights[2, 2], table["value"][8] = np.nan, np.nan, np.inf
    report = dsguard.scan(save(path, {"data": data, "table": table, "mean": weights}))
    assert {(f.array, f.record) for f in report.findings if f.rule == "non-finite"} == {
        ("data", 3),
        ("table.value", 8),
        ("mean", None),
    }


@pytest.mark.parametrize("wrap", [np.void, lambda data: np.frombuffer(data, np.uint8)])
def test_an_array_per_image(path, wrap):
    images = {f"images/{seed}.jpg": image(seed) for seed in range(6)}
    images["images/4.jpg"] = cut(images["images/4.jpg"])
    save(path, {name: wrap(data) for name, data in images.items()})
    assert [finding.rule for finding in dsguard.scan(path).failing] == ["image-undecodable"]
    assert batches(survey(path)[0].side_spans)[0].keys.texts() == list(images)


def test_healthy_corpus_files_have_no_error(corpus):
    faulty = {
        path.name
        for path in (corpus / "hdf5").rglob("*.*")
        if path.is_file() and path.suffix != ".txt" and any(fault[1] == "error" for fault in faults(path))
    }
    dangling = {"test_file.hdf5", "test_file2.hdf5", "external_link.hdf5", "Therm_6_2.nxs"}
    refused_by_h5py = {
        "test_byteshuffle_compressed_datasets_latest.hdf5",
        "var-length-strings-reused.hdf5",
        "globalheaps_test.hdf5",
    }
    assert faulty == dangling | refused_by_h5py


@pytest.mark.parametrize(
    ("mark", "shift", "byte"), [(b"unit\0", -8, 0x41), (b"unit\0", 10, 2), (b"metres", -8, 7)]
)
def test_a_damaged_attribute_is_found_and_left_out(path, mark, shift, byte):
    """Its version, its encoding, and the size of its value in the heap."""
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=numbers(8, 3)).attrs["unit"] = "metres"
    overwrite(path, path.read_bytes().index(mark) + shift, bytes([byte]))
    assert faults(path) == [("container-corrupt", "error", None, None)]
    result = dsguard.shard(path, drop_bad=True, jobs=1)
    assert (result.records, ["attribute" in entry.message for entry in result.manifest.dropped]) == (
        8,
        [True],
    )


def test_each_lost_attribute_is_listed_beside_the_lost_rows(path):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", data=numbers(8, 3), chunks=(2, 3), compression="gzip")
        for owner in file, data, file.create_dataset("label", data=np.arange(8) % 2):
            owner.attrs["unit"] = "metres"
        chunk = data.id.get_chunk_info(1).byte_offset
    for offset in chunk, path.read_bytes().index(b"GCOL"):
        overwrite(path, offset, bytes(4))
    dropped = dsguard.shard(path, drop_bad=True, jobs=1).dropped
    assert [entry.record for entry in dropped] == [2, 3, None, None, None]
    assert [entry.message.split(": ")[:2] for entry in dropped[2:]] == [
        [owner, "has a damaged attribute unit"] for owner in ("/", "data", "label")
    ]


def test_a_length_that_became_zero_is_no_empty_value(path):
    with h5py.File(path, "w") as file:
        names = file.create_dataset("names", data=["ab", "", "cd"], dtype=h5py.string_dtype())
        offset = names.id.get_offset()
    overwrite(path, offset + 2 * heap.POINTER.itemsize, b"\0")
    assert faults(path) == [("container-corrupt", "error", 2, 1)]


def test_text_with_a_reserved_padding_is_damaged(path):
    with h5py.File(path, "w") as file:
        file["names"] = np.array([b"abcdefg"] * 3)
    overwrite(path, path.read_bytes().index(b"\x13\1\0\0\7") + 1, b"\3")
    assert faults(path) == [("container-corrupt", "error", None, None)]
