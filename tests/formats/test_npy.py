import io
import os
import zipfile

import numpy as np
import pytest

import dsguard
from dsguard.errors import RefusedError
from dsguard.formats import formats
from dsguard.formats.arrays import batches as batch_reading
from dsguard.formats.arrays import contiguous, session
from tests.builders import found, image, put
from tests.formats.array_files import batches, classes, numbers, overwrite, save, stored, survey
from tests.formats.contract import ContainerContract


class TestContract(ContainerContract):
    format = "npy"

    def build(self, folder, records):
        images, labels = zip(*records, strict=True)
        np.savez(folder / "photos.npz", data=np.array(images, "S2000"), label=labels)
        return folder / "photos.npz"

    def load(self, shard):
        with np.load(shard) as arrays:
            return list(zip(arrays["data"].tolist(), arrays["label"].tolist(), strict=True))


def parts(path, **hints):
    return survey(path, "npy", **hints)


@pytest.mark.parametrize("cramped", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("saver", [np.save, np.savez, np.savez_compressed])
def test_reads_what_numpy_wrote(tmp_path, monkeypatch, saver, order, cramped):
    if cramped:
        monkeypatch.setattr(batch_reading, "BATCH_BYTES", 500)
        monkeypatch.setattr(contiguous, "SHORT_COLUMN_BYTES", 10)
        monkeypatch.setattr(contiguous, "BLOCK_BYTES", 100)
        monkeypatch.setattr(session, "HELD_BYTES", 100)
    values = np.asarray(numbers(30, 4, 5, dtype=">f8"), order=order)
    with open(tmp_path / "a", "wb") as file:
        saver(file, values)
    (part,) = parts(tmp_path / "a")
    name, rows = part.arrays[0].name, np.array([29, 3, 4, 0])
    assert np.array_equal(stored(part.spans, name), values)
    assert np.array_equal(stored([formats()["npy"].pick(part, rows, None)], name), values[rows])


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "dtype", ["?", "U3", "M8[s]", "c8", [("温度", "f4"), ("b", "u1", 3)], np.dtype("u1,f8", align=True)]
)
def test_types_survive_sharding(tmp_path, dtype):
    values = np.arange(6).astype(dtype)
    np.save(tmp_path / "a.npy", values)
    result = dsguard.shard(tmp_path / "a.npy", shards=2)
    shards = [np.load(path) for path in result.paths]
    assert all(shard.dtype == values.dtype for shard in shards)
    assert np.array_equal(np.concatenate(shards), values)


class Trap:
    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_objects_are_never_unpickled(tmp_path):
    trap = Trap()
    trap.path = str(tmp_path / "sprung")
    np.save(tmp_path / "a.npy", np.array([trap, trap]))
    np.savez(tmp_path / "b.npz", data=numbers(5, 2), meta=np.array(trap))
    report = dsguard.scan(tmp_path)
    assert (report.exit_code, [rule for rule, _ in found(report)]) == (3, ["unchecked"] * 2)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("order", "lost"), [("C", 3), ("F", 10)])
def test_cut_off_array(tmp_path, order, lost):
    np.save(path := tmp_path / "a.npy", np.asarray(numbers(20, 4), order=order))
    os.truncate(path, path.stat().st_size - 40)
    (part,) = parts(path)
    assert "40 bytes of" in part.findings[0].message
    assert batches(part.spans)[0].lost.tolist() == [False] * (20 - lost) + [True] * lost


def test_second_array_in_one_file_is_a_warning(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, numbers(4, 2))
        np.save(file, numbers(4, 2))
    assert [finding.severity for finding in parts(tmp_path / "a.npy")[0].findings] == ["warning"]


@pytest.mark.parametrize("shape", [(10**13, 3), (3, 10**13), (10**30,), (-1,), (10**12, 0)])
def test_header_that_claims_too_much(tmp_path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    (part,) = parts(put(tmp_path / "a.npy", header.getvalue()))
    assert (part.records, bool(part.findings)) == (0, 0 not in shape)


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
def test_changed_byte_in_an_archive_loses_the_array(tmp_path, saver):
    saver(path := tmp_path / "a.npz", data=numbers(200, 50), label=classes(200))
    overwrite(path, 20_000, b"\x55")
    (batch,) = batches(parts(path)[0].spans)
    assert [(f.rule, f.array, f.count) for f in batch.findings] == [("container-corrupt", "data", 200)]


def test_other_zip_archives_are_left_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("mean.npy", b"")
        archive.writestr("cat/1.jpg", image(1))
    assert [dataset.format for dataset in dsguard.scan(tmp_path / "a.zip").datasets] == ["zip"]


@pytest.mark.parametrize(
    ("inputs", "labels"),
    [
        ("X_train", "y_train"),
        ("trainX", "trainY"),
        ("x", "y"),
        ("val_images", "val_labels"),
        ("data_01", "label_01"),
    ],
)
def test_files_that_belong_together(tmp_path, inputs, labels):
    np.save(tmp_path / f"{inputs}.npy", numbers(20, 4))
    np.save(tmp_path / f"{labels}.npy", classes(19))
    report = dsguard.scan(tmp_path)
    assert (len(report.datasets), found(report)) == (1, [("count-mismatch", None)])


def test_a_pair_is_shuffled_together(tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/X_train.npy", np.arange(40.0).reshape(20, 2))
    np.save(tmp_path / "in/y_train.npy", np.arange(20))
    (path,) = dsguard.shard(tmp_path / "in", shuffle=True).paths
    with np.load(path) as shard:
        assert np.array_equal(shard["X_train"][:, 0], 2 * shard["y_train"])
        assert sorted(shard["y_train"]) == list(range(20)) != list(shard["y_train"])


def test_archive_keeps_its_other_arrays_and_compression(tmp_path):
    splits = {
        "x_train": numbers(30, 4),
        "y_train": classes(30),
        "x_test": numbers(9, 4, seed=1),
        "y_test": classes(9),
    }
    np.savez_compressed(source := tmp_path / "a.npz", **splits, mean=numbers(4), version="1.0")
    result = dsguard.shard(source, output=tmp_path / "out")
    (train,) = (path for path in result.paths if "train" in os.path.relpath(path, tmp_path))
    with np.load(train) as shard:
        assert (sorted(shard), shard["version"]) == (["mean", "version", "x_train", "y_train"], "1.0")
        assert {entry.compress_type for entry in shard.zip.infolist()} == {zipfile.ZIP_DEFLATED}
    assert dsguard.verify(tmp_path / "out", against=source).ok


def test_conversions(tmp_path):
    source = save(tmp_path / "a.h5", {"images": numbers(10, 2, 2), "targets": numbers(10, 9)})
    (path,) = dsguard.shard(source, to="npy").paths
    with np.load(path) as shard:
        assert np.array_equal(shard["data"], numbers(10, 2, 2))
        assert np.array_equal(shard["label"], numbers(10, 9))
    put(tmp_path / "photos/cat/1.jpg", image(1))
    put(tmp_path / "photos/dog/1.jpg", image(2))
    with pytest.raises(RefusedError, match="--resize"):
        dsguard.shard(tmp_path / "photos", to="npy")
    (path,) = dsguard.shard(tmp_path / "photos", to="npy", resize=(8, 6)).paths
    assert np.load(path)["data"].shape == (2, 8, 6, 3)


def test_corpus_reads_as_numpy_reads_it(corpus):
    paths = sorted((corpus / "npy").rglob("*.npy"))
    for path in paths:
        (part,) = parts(path)
        assert not part.findings
        assert not part.records or np.array_equal(
            stored(part.spans, part.arrays[0].name), np.load(path), equal_nan=True
        )
    assert paths
