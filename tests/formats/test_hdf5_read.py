"""Every way of storing an array gives the rows that h5py gives."""

import pickle
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

from dsguard.formats import formats
from dsguard.formats.arrays import batches as batch_reading
from dsguard.formats.arrays import parts, session
from dsguard.formats.hdf5 import chunks, decoding, heap
from tests.builders import image
from tests.formats.array_files import batches, classes, numbers, save, store_blobs, stored, survey

LAYOUTS = {
    "contiguous": {},
    "rows": {"chunks": (1, 5, 7)},
    "bands": {"chunks": (8, 5, 7)},
    "tiles": {"chunks": (8, 2, 3)},
    "wider-than-the-array": {"chunks": (64, 8, 8), "maxshape": (None, None, None)},
    "gzip": {"chunks": (8, 2, 3), "compression": "gzip"},
    "gzip-shuffle": {"chunks": (3, 5, 7), "compression": "gzip", "shuffle": True},
    "columns": {"chunks": (50, 1, 1), "compression": "gzip"},
    "one-chunk": {"chunks": (50, 5, 7), "compression": "gzip"},
    "lzf": {"chunks": (8, 2, 3), "compression": "lzf"},
    "fletcher32": {"chunks": (8, 5, 7), "fletcher32": True},
    "zstd": {"chunks": (8, 5, 4), **hdf5plugin.Zstd()},
}


@pytest.fixture(params=["roomy", "cramped"])
def _limits(request, monkeypatch):
    """Small limits take small files down the paths of huge ones."""
    if request.param == "cramped":
        monkeypatch.setattr(parts, "SPAN_BYTES", 2000)
        monkeypatch.setattr(batch_reading, "BATCH_BYTES", 700)
        for module in (session, chunks, decoding, heap):
            monkeypatch.setattr(module, "HELD_BYTES", 1000)


@pytest.mark.usefixtures("_limits")
@pytest.mark.parametrize("options", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("user_block", [0, 1024])
def test_layouts(tmp_path, options, user_block):
    values = numbers(50, 5, 7, dtype=">f4")
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=user_block) as file:
        file.create_dataset("data", data=values, **options)
    (part,) = survey(tmp_path / "a.h5")
    rows = np.array([49, 3, 4, 5, 20, 0])
    assert np.array_equal(stored(part.spans, "data"), values)
    assert np.array_equal(stored([formats()["hdf5"].pick(part, rows, None)], "data"), values[rows])


@pytest.mark.usefixtures("_limits")
@pytest.mark.parametrize(
    "options", [{}, {"chunks": (7,)}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf"}]
)
def test_values_of_varying_length(tmp_path, options):
    values = [bytes([row]) * (row * 331 % 9000) for row in range(40)]
    words = ["é" * row for row in range(40)]
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        store_blobs(file, "data", values, **options)
        file.create_dataset("words", data=words, **options)
    (part,) = survey(tmp_path / "a.h5")
    picked = formats()["hdf5"].pick(part, np.array([30, 0, 2]), None)
    assert stored(part.spans, "data") == values
    assert stored(part.spans, "words") == [word.encode() for word in words]
    assert stored([picked], "data") == [values[30], values[0], values[2]]
    quick = [batch.sizes for span in part.spans for batch in formats()["hdf5"].reader.read(span, True)]
    assert np.concatenate(quick).tolist() == [len(value) + 2 * row for row, value in enumerate(values)]


def test_chunk_that_skipped_its_filter(tmp_path):
    values = numbers(8, 4)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset("data", data=values, chunks=(4, 4), compression="gzip")
        array.id.write_direct_chunk((4, 0), values[4:].tobytes(), filter_mask=1)
    assert np.array_equal(stored(survey(tmp_path / "a.h5")[0].spans, "data"), values)


def test_twelve_bit_integers_are_converted(tmp_path):
    narrow = h5py.h5t.STD_I16LE.copy()
    narrow.set_precision(12)
    narrow.set_offset(2)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (5,), h5py.Datatype(narrow))[:] = [-3, 0, 1, 2, 2047]
    assert stored(survey(tmp_path / "a.h5")[0].spans, "data").tolist() == [-3, 0, 1, 2, 2047]


def test_rows_in_other_files(tmp_path):
    values = numbers(12, 3)
    save(tmp_path / "source.h5", {"inner/rows": values})
    (tmp_path / "first.bin").write_bytes(b"pad" + values.tobytes()[:50])
    (tmp_path / "second.bin").write_bytes(values.tobytes()[50:])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("source.h5", "inner/rows")
        file.create_dataset("raw", (12, 3), "f4", external=[("first.bin", 3, 50), ("second.bin", 0, 94)])
        layout = h5py.VirtualLayout((12, 3), "f4")
        layout[:] = h5py.VirtualSource("source.h5", "inner/rows", (12, 3))
        file.create_virtual_dataset("virtual", layout)
    (part,) = survey(tmp_path / "a.h5")
    assert all(np.array_equal(stored(part.spans, name), values) for name in ("linked", "raw", "virtual"))
    assert set(part.depends) == {str(tmp_path / name) for name in ("source.h5", "first.bin", "second.bin")}


def test_reads_from_a_url(tmp_path):
    save(tmp_path / "far.h5", {"rows": classes(9)})
    with h5py.File(save(tmp_path / "a.h5", {"data": numbers(9, 4)}, compression="lzf"), "r+") as file:
        file["label"] = h5py.ExternalLink("far.h5", "rows")
    (part,) = survey(f"file://{tmp_path}/a.h5")
    assert np.array_equal(stored(part.spans, "data"), numbers(9, 4))
    assert np.array_equal(stored(part.spans, "label"), classes(9))


def test_link_cycles_end(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/data"] = numbers(5, 2)
        file["group/up"] = file["/"]
        file["group/soft"] = h5py.SoftLink("/group")
        file["self"] = h5py.ExternalLink("a.h5", "/")
        file["ping"], file["pong"] = h5py.SoftLink("pong"), h5py.SoftLink("ping")
    (part,) = survey(tmp_path / "a.h5")
    assert [array.name for array in part.arrays] == ["group/data"]
    assert [(finding.rule, finding.array) for finding in part.findings] == [
        ("file-missing", "ping"),
        ("file-missing", "pong"),
    ]


def test_describes_its_arrays(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=numbers(20, 3, 16, 16), chunks=(10, 1, 16, 16), compression="lzf")
        file["label"], file["flag"] = classes(20), np.ones(20, bool)
        file["classes"] = [b"cat", b"dog", b"eel"]
    (part,) = survey(tmp_path / "a.h5")
    assert [(a.name, a.dtype, a.per_record, a.is_label, a.filters, a.touched) for a in part.arrays] == [
        ("data", "float32", True, False, ("lzf",), 10 * 3 * 16 * 16 * 4),
        ("label", "int64", True, True, (), None),
        ("flag", "bool", True, False, (), None),
        ("classes", "string", False, False, (), None),
    ]
    assert part.classes == ("cat", "dog", "eel")


@pytest.mark.parametrize(
    ("version", "options", "too_new"),
    [
        ("latest", {"compression": "gzip"}, True),
        ("latest", {"dtype": bool}, True),
        ("latest", {"chunks": (2,)}, False),
        ("v110", {"compression": "gzip"}, False),
    ],
)
def test_knows_what_old_libraries_cannot_read(tmp_path, version, options, too_new):
    with h5py.File(tmp_path / "a.h5", "w", libver=version) as file:
        file.create_dataset("data", data=np.arange(4), **options)
    assert ("hdf5-2.0" in survey(tmp_path / "a.h5")[0].traits) == too_new


@pytest.mark.parametrize("dtype", ["S2000", "V2000", "padded"])
def test_images_in_rows_of_one_size(tmp_path, dtype):
    images = [image(seed) for seed in range(4)]
    values = np.array(images, "S2000")
    save(
        tmp_path / "a.h5",
        {"pictures": values.view("u1").reshape(4, -1) if dtype == "padded" else values.view(dtype)},
    )
    (span,) = survey(tmp_path / "a.h5")[0].spans
    (field,) = formats()["hdf5"].reader.interpret(span, batches([span])[0]).fields.values()
    assert (field.role, list(map(bytes, field.column))) == ("image", images)


def test_reading_common_layouts_does_not_import_h5py(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        store_blobs(file, "data", [b"abc", b"de"])
        file["label"] = [0, 1]
        file.create_dataset("extra", data=numbers(2, 9), compression="gzip", shuffle=True)
    script = (
        "import pickle, sys; from dsguard.formats.hdf5.read import read;"
        "(batch,) = read(pickle.load(sys.stdin.buffer), False); print(batch.count, 'h5py' in sys.modules)"
    )
    span = pickle.dumps(survey(tmp_path / "a.h5")[0].spans[0])
    assert subprocess.check_output([sys.executable, "-c", script], input=span) == b"2 False\n"


def test_corpus_reads_as_h5py_reads_it(corpus):
    compared = 0
    for path in sorted(
        path for path in (corpus / "hdf5").rglob("*.*") if path.is_file() and path.suffix != ".txt"
    ):
        for part in survey(path):
            if part.findings or not part.records:
                continue
            with h5py.File(path) as file:
                for array in part.layout.arrays:
                    if array.source and not array.packing and array.dtype.kind in "iuf":
                        assert np.array_equal(
                            stored(part.spans, array.name), file[array.name], equal_nan=True
                        ), path
                        compared += 1
    assert compared > 150


@pytest.mark.parametrize("version", ["earliest", "latest"])
@pytest.mark.parametrize("limits", [(9, None, 7), (12, 9, None), (20, None, 11), (None, 5, None)])
def test_any_axis_may_be_the_unlimited_one(tmp_path, version, limits):
    values = numbers(9, 5, 7)
    with h5py.File(tmp_path / "a.h5", "w", libver=version) as file:
        file.create_dataset("data", data=values, chunks=(2, 2, 3), maxshape=limits)
    assert np.array_equal(stored(survey(tmp_path / "a.h5")[0].spans, "data"), values)
