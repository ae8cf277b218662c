"""Lists with a slip get a message that names it."""

import os

import pytest

import dsguard
from dsguard import RefusedError, UsageError
from tests.builders import image, put


@pytest.fixture
def listing(tmp_path):
    def write(last_line):
        for seed, name in enumerate(["a.jpg", "b.jpg", "c.jpg", "caf\xe9.jpg"]):
            put(tmp_path / name, image(seed))
        return put(tmp_path / "train.csv", f"path,label\na.jpg,0\nb.jpg,1\nc.jpg,0\n{last_line}\n")

    return write


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("Total,1", "line 5 seems to be a total"),
        ("cafe\u0301.jpg,1", "accents in Unicode's form NFC"),
        ("caf\xe9.JPG,1", "suffix in another case"),
    ],
)
def test_an_entry_that_names_no_file_says_why(listing, line, said):
    assert any(said in f.message and f.record == 3 for f in dsguard.scan(listing(line), jobs=1).findings)


def test_a_word_among_class_numbers_is_a_bad_record(listing):
    result = dsguard.shard(listing("caf\xe9.jpg,dog"), to="lmdb", drop_bad=True, jobs=1)
    assert [(entry.record, entry.rule) for entry in result.manifest.dropped] == [(3, "label-range")]


def test_a_missing_label_is_named_where_it_cannot_be_stored(listing):
    with pytest.raises(RefusedError, match=r"caf\xe9\.jpg.*--drop non-finite"):
        dsguard.shard(listing("caf\xe9.jpg,"), to="lmdb", drop_bad=True, jobs=1)


def test_an_empty_list_is_called_so(listing, tmp_path):
    listing("caf\xe9.jpg,1")
    empty = put(tmp_path / "val.csv", "path,label\n")
    assert [(f.rule, f.file) for f in dsguard.scan(tmp_path, jobs=1).findings] == [
        ("batch-underfill", str(empty))
    ]
    with pytest.raises(UsageError, match="is empty"):
        dsguard.scan(put(empty, ""), jobs=1)


def test_names_are_found_and_copied_under_an_ascii_locale(listing, cli, tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli("shard", listing("caf\xe9.jpg,1"), "--drop-bad", "--jobs", "1", env=ascii_only)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "train.shards/train-00000-of-00001/caf\xe9.jpg").read_bytes() == image(3)
