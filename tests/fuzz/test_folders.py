"""Mutated lists, zip archives and journals never raise, and every lost record has a finding."""

import json
import os
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from dsguard.errors import DsguardError
from dsguard.formats import formats
from dsguard.formats.base import NotThisFormatError
from dsguard.model.options import Hints
from dsguard.repair.journal import Journal
from dsguard.repair.lists import cleaned
from tests.builders import put
from tests.formats.test_zip import Pipe, archive
from tests.fuzz.test_records import INPUTS, mutated

pytestmark = pytest.mark.filterwarnings("error")

LISTS = [
    ("l.txt", b"a.jpg 0\nb c.jpg 1\nd/e.png 2\n"),
    ("l.txt", b"a.jpg some text\nd/e.png more\n"),
    ("l.txt", b"a.jpg d/e.png\nd/e.png a.jpg\n"),
    ("l.txt", "a.jpg\r\nd/e.png\r\n".encode("utf-16")),
    ("shards.txt", b"x.tar\nd\n"),
    ("l.lst", b"0\t1.0\t2\ta.jpg\n1\t0.5\t3\td/e.png\n"),
    ("l.csv", b'split,path,label,note\ntrain,a.jpg,x,"1,\n2"\nval,d/e.png,y,\n'),
    ("l.csv", b"image_id;p;q\na;0;1\nb c;1;0\n"),
    ("l.tsv", b"1\ta.jpg\n2\td/e.png\n"),
]
TOKENS = [
    b'"',
    b"\n",
    b"\r",
    b"\t",
    b" ",
    b",",
    b";",
    b"#",
    b"\\",
    b".jpg",
    b"nan",
    b"1e999",
    b"-",
    b"\xef\xbb\xbf",
]
TOKENS += ["²".encode(), "\u2028".encode(), b"9" * 30, b"\xff"]


def retyped(rng, data):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice([*TOKENS, b""]) + data[at + rng.choice([0, 0, 1, 5]) :]
    return data


def read_all(name, file, quick, hints):
    found = formats()[name]
    try:
        parts = found.reader.survey(str(file), hints)
    except NotThisFormatError:
        return []
    for part in parts:
        picked = [found.pick(part, np.arange(part.records), None)] if part.loose else []
        for span in [*picked, *part.spans, *part.side_spans]:
            batches = list(found.reader.read(span, quick))
            assert sum(batch.count for batch in batches) == span.records
            for batch in batches:
                assert set(np.flatnonzero(batch.lost)) == {finding.record for finding in batch.findings}
                fields = found.reader.interpret(span, batch).fields
                assert all(len(field.column) == batch.count for field in fields.values())
    return parts


def test_lists(tmp_path):
    rng = random.Random(0)
    for name in "a.jpg", "b c.jpg", "d/e.png":
        put(tmp_path / name, name)
    for _ in range(INPUTS):
        name, data = rng.choice(LISTS)
        file = put(tmp_path / name, rng.choice([retyped, retyped, mutated])(rng, data))
        hints = Hints(format=rng.choice(["list", None]), root=rng.choice([str(tmp_path)] * 9 + [None]))
        for part in read_all("list", file, False, hints):
            if part.layout:
                assert cleaned(str(file), part.layout.dialect, (), ())[0]


def test_zip(tmp_path):
    rng = random.Random(0)
    members = {name: name.encode() * 9 for name in ("a/1.jpg", "a/2.png", "b/1.jpg", "b/é.txt")}
    seeds = [
        archive(members, method, **form)
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        for form in ({}, {"zip64": True}, {"target": Pipe})
    ]
    for _ in range(INPUTS):
        data = rng.choice(seeds)
        headers = [found.start() + rng.randrange(50) for found in re.finditer(b"PK", data)]
        read_all("zip", put(tmp_path / "a.zip", mutated(rng, data, headers)), rng.random() < 0.2, Hints())


def test_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    rng, quarantine = random.Random(0), tmp_path / "data.dsguard-quarantine"
    (tmp_path / "data").mkdir()
    steps = [
        {"path": path, "reason": "", "before": "1", "after": after}
        for path, after in (("a/b", None), ("c", "2"))
    ]
    seed = json.dumps({"schema": 1, "steps": steps}).encode()
    values = [b'"../x"', b'"a/../.."', b"null", b"[]", b"{}", b"7", b'"\\ud800"', b'"%b"' % (b"n" * 300)]
    for _ in range(INPUTS):
        start, stop = rng.choice([found.span() for found in re.finditer(rb'"[^"]*"|null|1', seed)])
        data = rng.choice([mutated(rng, seed), seed[:start] + rng.choice(values) + seed[stop:]])
        put(quarantine / "1/journal.json", data)
        with suppress(DsguardError):
            Journal(str(tmp_path / "data"), str(quarantine)).undo()
        assert set(os.listdir(tmp_path)) <= {"data", quarantine.name}


def test_a_list_with_an_infinite_label_and_a_word(tmp_path):
    put(tmp_path / "a.jpg", "a")
    file = put(tmp_path / "l.lst", b"0\t1.0\t21e999\ta.jpg\n1\t0.5\t3\ta.jpg\n")
    assert [part.records for part in read_all("list", file, False, Hints())] == [2]
    file = put(tmp_path / "l.lst", b"0\t1e999\ta.jpg\n1\t3\ta.jpg\n2\tcat\ta.jpg\n")
    assert [part.records for part in read_all("list", file, False, Hints(format="list"))] == [3]
