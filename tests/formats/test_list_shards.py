import csv
import os
import random
from pathlib import Path

import numpy as np
import pytest

import dsguard
from dsguard.formats.base import Block, Schema, Slot
from dsguard.formats.list import FORMAT, read, write
from dsguard.formats.list.names import Names
from dsguard.model.columns import Blobs
from dsguard.model.records import Field, Role
from tests.builders import found, image, put, samples, snapshot
from tests.formats.contract import WriteContract


class CaffeList:
    name, header = "list.txt", ""

    def line(self, index, name, label):
        return f"{name} {label}\n"

    def parse(self, lines):
        return [line.rsplit(" ", 1) for line in lines]

    def build(self, folder, records):
        names = [f"images/{index} a.jpg" for index in range(len(records))]
        for name, (data, _) in zip(names, records, strict=True):
            put(folder / name, data)
        lines = (self.line(index, name, records[index][1]) for index, name in enumerate(names))
        return put(folder / self.name, self.header + "".join(lines))

    def data_file(self, path):
        return path.parent / "images/23 a.jpg"

    def load(self, shard):
        entries = self.parse(Path(shard, self.name).read_text().splitlines())
        return [(Path(shard, name).read_bytes(), int(float(label))) for name, label in entries]


class TestCaffeList(CaffeList, WriteContract):
    format = "list"


class MxnetList(CaffeList):
    name = "list.lst"

    def line(self, index, name, label):
        return f"{index}\t{label:f}\t{name}\n"

    def parse(self, lines):
        return [line.split("\t")[:0:-1] for line in lines]


class Table(CaffeList):
    name, header = "list.csv", "target,file,note\n"

    def line(self, index, name, label):
        return f'{label},{name},"{name[:-4]}, ""quoted"""\n'

    def parse(self, lines):
        rows = list(csv.DictReader(lines))
        assert all(row["note"] == f'{row["file"][:-4]}, "quoted"' for row in rows)
        return [(row["file"], row["target"]) for row in rows]


@pytest.mark.parametrize("dialect", [MxnetList(), Table()])
def test_shards_keep_their_dialect(tmp_path, dialect):
    records = samples(6)
    listed = dialect.build(tmp_path / "source", records)
    result = dsguard.shard(listed, output=tmp_path / "out", shards=2, shuffle=True)
    assert sorted(record for shard in result.paths for record in dialect.load(shard)) == sorted(records)


def test_no_name_escapes_or_overwrites(tmp_path):
    outside = put(tmp_path / "source/a.jpg", image(0))
    put(tmp_path / "source/lists/a.jpg", image(1))
    listed = put(tmp_path / "source/lists/l.txt", f"../a.jpg 0\na.jpg 1\n{outside} 2\na.jpg 3\n")
    before = snapshot(tmp_path)
    (shard,) = dsguard.shard(listed, output=tmp_path / "out").paths
    assert CaffeList().load(shard) == [(image(0), 0), (image(1), 1), (image(0), 2), (image(1), 3)]
    assert {k: v for k, v in snapshot(tmp_path).items() if not k.startswith("out/")} == before


def test_any_names_become_distinct_files(tmp_path):
    rng = random.Random(0)
    pieces = ["a", "A", ".jpg", "/", "..", "\n", "\0", " ", "#", "list.txt", "\udcff", "é" * 200, "~2", "\\"]
    names = Names(("list.txt",))
    for index in range(1000):
        name = names.take("".join(rng.choices(pieces, k=rng.randrange(6))), memoryview(b""))
        assert name == os.path.normpath(name).lstrip("/") and not name.startswith("../")  # noqa: PT018
        put(tmp_path / name, str(index))
    assert len(snapshot(tmp_path)) == 1000


def test_shards_without_a_class_keep_its_number(tmp_path):
    for seed in range(4):
        put(tmp_path / f"source/images/{seed}.png", image(seed, "PNG"))
    listed = put(tmp_path / "source/l.csv", "id,label\n0,cat\n1,cat\n2,dog\n3,dog\n")
    result = dsguard.shard(listed, output=tmp_path / "out", shards=2)
    assert Path(result.paths[1], "list.csv").read_text() == "id,label\n2,dog\n3,dog\n"
    assert dsguard.scan(tmp_path / "out").datasets[0].facts["label"].tolist() == [0, 0, 1, 1]
    assert dsguard.verify(tmp_path / "out", against=listed).ok


def test_to_folder_from_a_container(tmp_path):
    for seed in range(4):
        put(tmp_path / f"source/{seed % 2}/{seed}.jpg", image(seed))
    dsguard.shard(tmp_path / "source", output=tmp_path / "packed", to="recordio")
    (shard,) = dsguard.shard(tmp_path / "packed", output=tmp_path / "out", to="folder").paths
    assert CaffeList().load(shard) == [(image(seed), seed % 2) for seed in (0, 2, 1, 3)]
    assert found(dsguard.scan(tmp_path / "out")) == []


IMAGES = Field(Role.IMAGE, Blobs.of([image(0), image(1, "PNG")]))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"y": Field(Role.LABEL, np.array([[0.1, np.nan], [1e-30, -0.0]], np.float32))},
        {"y": Field(Role.LABEL, np.array([2**63 + 1, 0], ">u8"))},
        {
            "y": Field(Role.LABEL, np.array([True, False])),
            "path": Field(Role.TEXT, Blobs.of_text(['a,"\r\n', ""])),
        },
        {"y": Field(Role.LABEL, Blobs.of([np.arange(3.0).tobytes(), None]), "float64")},
    ],
)
def test_conversion_comes_back_byte_for_byte(tmp_path, fields):
    fields = {"image": IMAGES, **fields}
    target = write.converter(Schema(fields))
    columns = {name: field.column for name, field in fields.items()}
    target.write(str(tmp_path / "shard"), Slot(0, 0, 2, 0), iter([Block(2, columns, None)]))
    (part,) = read.survey(str(tmp_path / "shard" / target.inner), target.hints)
    span = FORMAT.pick(part, np.arange(2), None)
    recovered = target.recover(span, next(read.read(span, False)))
    assert part.loose.names.texts() == ["000000000.jpg", "000000001.png"]
    assert {name: [bytes(np.asarray(row).data) for row in column] for name, column in recovered.items()} == {
        name: [bytes(np.asarray(row).data) for row in column] for name, column in columns.items()
    }


@pytest.mark.parametrize(
    "fields", [{"data": Field(Role.ARRAY, np.zeros((2, 4, 4)))}, {"image": IMAGES, "mask": IMAGES}]
)
def test_refuses_what_a_list_cannot_hold(fields):
    with pytest.raises(dsguard.RefusedError):
        write.converter(Schema(fields))
