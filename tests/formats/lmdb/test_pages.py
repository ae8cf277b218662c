import os
import random

import lmdb
import pytest

from dsguard.formats.lmdb import spans, surveying
from tests.builders import put
from tests.formats.lmdb.builders import load, write
from tests.formats.readout import overwrite, picked, read_out

PAGE = 4096


def read(file, quick=False):
    return read_out("lmdb", file, quick)


def entries(out):
    return {key.encode(): record[0] for key, record in zip(out.keys, out.records, strict=True) if record}


def numbered(count, size):
    return {b"%08d" % row: random.Random(row).randbytes(size) for row in range(count)}


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_reads_what_py_lmdb_reads_after_puts_and_deletes(tmp_path, monkeypatch, version, seed):
    monkeypatch.setattr(spans, "SPAN_BYTES", 100_000)
    rng, keys = random.Random(seed), []
    with lmdb.open(str(tmp_path), map_size=1 << 28, sync=False, lib_version=version) as environment:
        for _ in range(6):
            with environment.begin(write=True) as transaction:
                keys += [rng.randbytes(rng.choice([3, 8, 200])).hex().encode() + b"x" for _ in range(150)]
                for key in keys[-150:] + rng.sample(keys, 20):
                    transaction.put(key, rng.randbytes(rng.choice([0, 7, 900, 2030, 4080, 4081, 9000])))
                for key in rng.sample(keys, len(keys) // 4):
                    transaction.delete(key)
    out, expected = read(tmp_path / "data.mdb"), load(tmp_path)
    assert (out.findings, list(entries(out).items())) == ([], list(expected.items()))
    assert read(tmp_path / "data.mdb", quick=True).sizes == list(map(len, expected.values()))
    assert ("lmdb-1.0" in out.parts[0].traits) == bool(version)
    rows = rng.sample(range(len(expected)), 100)
    assert picked("lmdb", out, rows).records == [out.records[row] for row in rows]


def test_healthy_file_that_is_shorter_than_its_last_page_passes(tmp_path):
    file = write(tmp_path, numbered(10, 100))
    with lmdb.open(str(tmp_path), map_size=1 << 28, sync=False) as environment:
        for commit in range(4):
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti((b"%d" % commit + k, v) for k, v in numbered(10, 5000).items())
                for key, value in numbered(300, 5000).items():
                    transaction.put(b"x" + key, value)
                for key in numbered(300, 0):
                    transaction.delete(b"x" + key)
            if file.stat().st_size < (environment.info()["last_pgno"] + 1) * PAGE:
                break
        else:
            pytest.fail("the file never became short")
    assert (read(file).findings, len(read(file).records)) == ([], len(load(tmp_path)))


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize(("size", "per_commit"), [(5000, None), (5000, 50), (300, None), (300, 50)])
def test_every_cut_that_loses_data_is_an_error_and_the_rest_is_salvaged(tmp_path, version, size, per_commit):
    given = numbered(400, size)
    file = write(tmp_path, given, per_commit, lib_version=version)
    whole = file.stat().st_size
    for share in (0.999, 0.9, 0.75, 0.5, 0.3):
        os.truncate(file, int(whole * share))
        out = read(file)
        assert entries(out).items() <= given.items()
        assert len(entries(out)) >= 400 * (share - 0.3)
        assert out.keys == read(file, quick=True).keys
        if entries(out) != given:
            assert {f.rule for f in out.findings if f.severity == "error"} == {"container-corrupt"}
            assert len(out.records) == 400


def test_cut_in_the_tail_of_the_last_value_names_its_record(tmp_path):
    file = write(tmp_path, numbered(5, 9000))
    os.truncate(file, file.stat().st_size - PAGE)
    assert read(file).faults == read(file, quick=True).faults == [("container-corrupt", 4)]


def test_records_after_a_zeroed_leaf_keep_their_numbers(tmp_path):
    file = write(tmp_path, numbered(200, 300))
    overwrite(file, read(file).offsets[100] // PAGE * PAGE, bytes(PAGE))
    out = read(file)
    (finding,) = out.findings
    assert 100 in finding.records
    assert [key for key in out.keys if key] == [f"{n:08}" for n in range(200) if n not in finding.records]


def test_zeroed_leaf_is_found_in_a_database_too_large_to_count_first(tmp_path, monkeypatch):
    monkeypatch.setattr(surveying, "_FEW_LEAVES", 0)
    file = write(tmp_path, numbered(200, 300))
    overwrite(file, read(file).offsets[100] // PAGE * PAGE, bytes(PAGE))
    assert (read(file).faults, len(read(file).records) > 180) == ([("container-corrupt", None)], True)


def test_zeroed_overflow_page_names_its_record(tmp_path):
    given = numbered(20, 5000)
    file = write(tmp_path, given)
    overwrite(file, file.read_bytes().index(given[b"00000007"]) - 16, bytes(PAGE))
    assert read(file).faults == [("container-corrupt", 7)]


@pytest.mark.parametrize("page", [0, 1])
def test_damaged_meta_page_is_an_error_and_the_records_are_salvaged(tmp_path, page):
    given = numbered(200, 300)
    file = write(tmp_path, given)
    overwrite(file, page * PAGE, bytes(PAGE))
    assert (("container-corrupt", None) in read(file).faults, entries(read(file))) == (True, given)


def test_file_cut_within_its_first_page(tmp_path):
    file = write(tmp_path, numbered(3, 10))
    os.truncate(file, 100)
    assert read(file).faults == [("container-corrupt", None)]


def test_key_out_of_order_warns(tmp_path):
    file = write(tmp_path, numbered(9, 10))
    put(file, file.read_bytes().replace(b"00000004", b"90000004"))
    assert "out of order" in read(file).messages


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("shift", [-1, 1])
def test_damaged_branch_key_that_hides_an_entry_from_look_ups(tmp_path, version, shift):
    given = numbered(60, 300)
    file = write(tmp_path, given, lib_version=version)
    pages = [offset // PAGE for offset in read(file).offsets]
    (root,) = set(range(2, max(pages))) - set(pages)
    row = pages.index(max(pages))
    overwrite(file, file.read_bytes().index(b"%08d" % row, root * PAGE), b"%08d" % (row + shift))
    with lmdb.open(str(tmp_path), readonly=True, lock=False) as environment, environment.begin() as reading:
        (hidden,) = (key for key in given if reading.get(key) is None)
    out = read(file)
    assert (out.faults, entries(out)) == ([("container-corrupt", None)], given)
    assert f"cannot find the key {hidden.decode()}" in out.messages


@pytest.mark.parametrize(
    ("version", "offset", "byte"),
    [
        (0, 2 * PAGE + 10, 0x12),
        (1, 2 * PAGE + 8, 9),
        (0, PAGE + 136, 4),
        (1, PAGE + 144, 4),
        (0, PAGE + 142, 1),
        (0, PAGE + 90, 1),
        (1, PAGE + 105, 1),
    ],
    ids=[
        "dirty",
        "later-transaction",
        "past-the-last-page",
        "past-the-last-page-1.0",
        "too-large-to-map",
        "key-size",
        "more-pages-than-the-file",
    ],
)
def test_page_that_py_lmdb_refuses(tmp_path, version, offset, byte):
    file = write(tmp_path, numbered(3, 5000), lib_version=version)
    overwrite(file, offset, bytes([byte]))
    with pytest.raises(lmdb.Error):
        load(tmp_path)
    assert {f.rule for f in read(file).findings if f.severity == "error"} == {"container-corrupt"}


def test_empty_database_is_an_error(tmp_path):
    assert read(write(tmp_path, {})).faults == [("count-mismatch", None)]


def test_single_file_has_its_lock_as_a_companion(tmp_path):
    file = write(tmp_path / "train.lmdb", numbered(3, 10), subdir=False)
    (part,) = read(file).parts
    assert (part.path, part.companions, part.depends) == (str(file), (f"{file}-lock",), (str(file),))


def test_named_databases_are_read_and_duplicate_keys_are_unchecked(tmp_path):
    with lmdb.open(str(tmp_path), max_dbs=3) as environment:
        for name, count in ((b"train", 5), (b"val", 3), (b"tags", 2)):
            database = environment.open_db(name, dupsort=name == b"tags")
            with environment.begin(database, write=True) as transaction:
                transaction.cursor().putmulti(numbered(count, 50).items())
    out = read(tmp_path / "data.mdb")
    assert [(part.name, part.split) for part in out.parts] == [("tags", None), ("train",) * 2, ("val",) * 2]
    assert (out.faults, len(out.records)) == ([("unchecked", None)], 8)
    assert all(part.immovable for part in out.parts)


def test_32_bit_file_is_unchecked(tmp_path):
    file = write(tmp_path, numbered(3, 10))
    put(file, file.read_bytes()[4:PAGE])
    assert read(file).faults == [("unchecked", None)]


@pytest.mark.parametrize(("at", "flags"), [(44, 0x18), (92, 0x20), (92, 0x02), (92, 0x08)])
def test_damaged_flags_are_found(tmp_path, at, flags):
    file = write(tmp_path, numbered(40, 9))
    overwrite(file, PAGE + at, bytes([flags]))
    assert [finding.rule for finding in read(file).findings] == ["container-corrupt"]


@pytest.mark.parametrize("kind", ["reverse_key", "integerkey"])
def test_keys_that_are_sorted_backwards_are_in_order(tmp_path, kind):
    rng = random.Random(0)
    with lmdb.open(str(tmp_path), max_dbs=1) as environment:
        database = environment.open_db(b"train", **{kind: True})
        with environment.begin(database, write=True) as transaction:
            for _ in range(900):
                transaction.put(rng.randbytes(4 if kind == "integerkey" else rng.randint(1, 12)), b"value")
    assert read(tmp_path / "data.mdb").findings == []
