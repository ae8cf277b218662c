import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dsguard
from dsguard.errors import RefusedError, StorageError
from dsguard.formats.parquet import read, write
from dsguard.model.options import Hints
from dsguard.storage.local import LocalFile
from tests.builders import cut, found, image, image_folder, samples
from tests.formats.contract import ContainerContract
from tests.formats.parquet.builders import IMAGE, every_type, labelled, saved
from tests.formats.readout import overwrite


class TestContract(ContainerContract):
    format = "parquet"

    def build(self, folder, records):
        return saved(folder / "data.parquet", labelled(records), row_group_size=10)

    def load(self, shard):
        return [(row["image"]["bytes"], row["label"]) for row in pq.read_table(shard).to_pylist()]


@pytest.fixture
def scan(tmp_path):
    return lambda table, **options: dsguard.scan(saved(tmp_path / "a.parquet", pa.table(table)), **options)


def test_hugging_face_names_and_classes(scan):
    records = samples(6)
    records[1], records[2], records[4] = (None, 0), (cut(records[2][0]), 0), (records[4][0], None)
    report = scan(labelled(records))
    assert sorted(found(report)) == [("image-undecodable", 2), ("shape-mismatch", 1), ("shape-mismatch", 4)]
    assert (report.failing[0].key, report.datasets[0].classes) == ("2.jpg", ("a", "b", "c"))


def test_images_in_plain_columns_and_lists(scan):
    photos = [image(0), b"<html>404</html>", image(2), image(3)]
    albums = [[image(4)], [], None, [image(5), None, cut(image(6))]]
    report = scan({"photo": photos, "album": albums, "blob": [b"a", b"b", None, b"d"]})
    assert found(report) == [("image-undecodable", 1), ("image-undecodable", 3)]


def test_image_that_is_only_a_path_is_unchecked(scan):
    images = pa.array([{"bytes": image(0), "path": None}, {"bytes": None, "path": "/gone.jpg"}], IMAGE)
    assert ("unchecked", 1) in found(scan({"image": images}))


def test_vectors_are_checked(scan):
    vectors = [[[float(n), 1.0]] * 2 for n in range(30)]
    vectors[3], vectors[8], vectors[9] = [[1.0, 2.0]], [[np.inf, 0.0]] * 2, [[1.0], [1.0] * 2]
    assert sorted(found(scan({"v": vectors}))) == [
        ("non-finite", 8),
        ("shape-mismatch", 3),
        ("shape-mismatch", 9),
    ]


def test_nulls_and_lengths_that_vary_are_no_finding(scan):
    assert found(scan(every_type().drop_columns("pairs"))) == []
    assert found(scan({"tokens": [list(range(n)) for n in range(12)]})) == []


@pytest.mark.parametrize(
    "change",
    [lambda t: t.drop_columns("note"), lambda t: t.set_column(0, "x", t["x"].cast("int32"))],
    ids=["column", "type"],
)
def test_schemas_that_differ(tmp_path, change):
    saved(tmp_path / "in/part-0.parquet", pa.table({"x": range(6), "note": ["a", None] * 3}))
    saved(tmp_path / "in/part-1.parquet", change(pa.table({"x": [6, 7], "note": ["b", "c"]})))
    report = dsguard.scan(tmp_path / "in")
    assert (len(report.datasets), {rule for rule, _ in found(report)}) == (1, {"shape-mismatch"})
    with pytest.raises(RefusedError, match="differ in"):
        dsguard.shard(tmp_path / "in")


def test_damaged_page_costs_the_rest_of_its_row_group(tmp_path):
    records = samples(30)
    options = {
        "compression": "none",
        "use_dictionary": False,
        "write_statistics": False,
        "data_page_size": 1,
        "write_batch_size": 2,
    }
    path = saved(
        tmp_path / "a.parquet", labelled(records), row_group_size=10, write_page_checksum=True, **options
    )
    overwrite(path, path.read_bytes().index(records[16][0][700:]) + 9, b"\0\1\2")
    (finding,) = dsguard.scan(path).failing
    assert (finding.record, finding.count) == (16, 4)
    assert "row group 1 cannot be read from row 16 to 19" in finding.message
    kept = TestContract().load(dsguard.shard(path, drop_bad=True).paths[0])
    assert kept == records[:16] + records[20:]


def test_failed_read_is_no_damage(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.parquet", pa.table({"x": [np.random.default_rng(0).bytes(200_000)]}))
    (part,) = read.survey(str(path), Hints())
    real = LocalFile._read_into

    def failing(file, offset, target):
        if offset < 100:
            raise StorageError("the disk is gone")
        real(file, offset, target)

    monkeypatch.setattr(LocalFile, "_read_into", failing)
    with pytest.raises(StorageError):
        list(read.read(part.spans[0], False))


def test_row_group_too_big_for_memory(scan):
    blobs = [bytes([n]) * 1_000_000 for n in range(12)]
    assert {rule for rule, _ in found(scan({"blob": blobs}, memory="5MB", quick=True))} == {"memory-budget"}


def test_max_bytes_holds_for_uneven_rows(tmp_path):
    path = saved(
        tmp_path / "a.parquet", pa.table({"blob": [bytes([n]) * (9000 if n < 4 else 10) for n in range(16)]})
    )
    for shard in dsguard.shard(path, max_bytes=20_000).paths:
        assert sum(map(len, pq.read_table(shard)["blob"].to_pylist())) <= 20_000


def test_copy_keeps_every_type_with_metadata_and_codec(tmp_path):
    path = saved(tmp_path / "a.parquet", every_type(), compression="zstd")
    source = pq.read_table(path)
    shards = dsguard.shard(path, shuffle=True, shards=3).paths
    tables = [pq.read_table(shard) for shard in shards]
    assert all(table.schema.equals(source.schema, check_metadata=True) for table in tables)
    assert (
        sorted((row for t in tables for row in t.to_pylist()), key=lambda row: row["row"])
        == source.to_pylist()
    )
    assert tables[0]["category"].chunk(0).dictionary.to_pylist() == ["z", "y", "x"]
    assert pq.read_metadata(shards[0]).row_group(0).column(0).compression == "ZSTD"
    assert dsguard.verify(tmp_path / "a.shards", against=path).ok


def test_categorical_columns_may_share_a_name(tmp_path):
    source = pa.Table.from_arrays([pa.array(list(v)).dictionary_encode() for v in ("xy", "ba")], ["c", "c"])
    pq.write_table(source, tmp_path / "a.parquet")
    (shard,) = dsguard.shard(tmp_path / "a.parquet").paths
    assert pq.ParquetFile(shard).read().equals(source)


def test_images_convert_to_hugging_face_columns_with_checksums(tmp_path):
    (shard,) = dsguard.shard(image_folder(tmp_path / "pets", 2), to="parquet").paths
    table = pq.read_table(shard)
    assert table.to_pylist()[1] == {"image": {"bytes": image(1), "path": "dog/001.jpg"}, "label": 1}
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]["label"]["names"] == [
        "cat",
        "dog",
    ]
    overwrite(shard, 900, b"\1\2\3")
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(shard, page_checksum_verification=True)


def test_row_groups_do_not_depend_on_how_rows_arrive():
    table = pa.table({"x": range(11)})
    groups = write._regrouped(iter([table[:1], table[1:9], table[9:]]), 4)
    assert [group["x"].to_pylist() for group in groups] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]


def test_corpus(corpus):
    report = dsguard.scan(corpus / "parquet")
    assert len(report.datasets) == 11
    assert [("corrupt-checksum" in f.file, f.rule) for f in report.findings if f.severity != "note"] == [
        (True, "container-corrupt")
    ] * 2
