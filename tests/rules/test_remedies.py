"""Running the printed command must clear the finding."""

import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import dsguard
from dsguard.cli.app import app
from tests.builders import cut, image, put
from tests.frameworks.cases import record_sizes, write_recordio

ROWS = np.random.default_rng(0).random((200, 64), np.float32)
LABELS = np.random.default_rng(1).integers(3, size=200)


def h5(data=ROWS, label=LABELS, name="my data.h5", **options):
    with h5py.File(name, "w") as file:
        file.create_dataset("data", data=data, **options)
        file["label"] = label


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


def folder(name="images", **odd):
    for index in range(6):
        put(Path(name, f"class{index % 2}", f"{index}.jpg"), image(index))
    for file, content in odd.items():
        put(Path(name, "class0", f"{file}.jpg"), content)


def listing(line):
    folder()
    put(Path("train.txt"), "".join(f"images/class{n % 2}/{n}.jpg {n % 2}\n" for n in range(5)) + line)


def leak():
    h5(name="train.h5")
    h5(np.concatenate([ROWS[:3], ROWS[:20] + 1]), LABELS[:23], "test.h5")


def sorted_shards():
    for index in range(2):
        h5(ROWS + index, np.full(200, index), f"train_{index}.h5")


def wrong_index():
    write_recordio(Path("a.rec"), record_sizes(9, 0), indexed=True)
    put(Path("a.idx"), Path("a.idx").read_text().replace("\t808\n", "\t812\n"))


def cut_recordio():
    write_recordio(Path("a.rec"), record_sizes(9, 0), indexed=True)
    put(Path("a.rec"), cut(Path("a.rec").read_bytes()))


def newest_format():
    with h5py.File("a.h5", "w", libver="latest") as file:
        file.create_dataset("data", data=ROWS, compression="gzip")


def one_tar():
    folder("source")
    dsguard.shard("source", output="packed", to="webdataset", jobs=1)
    next(Path("packed").glob("*.tar")).rename("train.tar")


CASES = {
    "array-oversized": (h5, {"max_elems": 5000}),
    "class-mismatch": (lambda: (folder(), Path("images/.ipynb_checkpoints").mkdir()), {}),
    "container-corrupt": (cut_recordio, {}),
    "duplicate": (lambda: h5(changed(ROWS, 9, ROWS[2])), {}),
    "file-missing": (lambda: listing("images/gone.jpg 1\n"), {"format": "list"}),
    "image-mode": (lambda: folder(gray=image(9, channels=1)), {}),
    "image-undecodable": (lambda: folder(gif=image(9, "GIF")), {"framework": "mxnet"}),
    "image-oversized": (lambda: folder(wide=image(9, width=99)), {"max_pixels": 2000}),
    "index-mismatch": (wrong_index, {}),
    "label-range": (lambda: h5(label=changed(LABELS, 4, 77)), {"num_classes": 3}),
    "list-syntax": (lambda: listing("images/class1/5.jpg\t1\n"), {"framework": "caffe", "format": "list"}),
    "memory-budget": (h5, {"framework": "caffe", "memory": 30_000}),
    "non-finite": (lambda: h5(changed(changed(ROWS, 3, np.nan), 9, 2e7)), {}),
    "rows-unwritten": (lambda: h5(changed(ROWS, slice(190, None), 0)), {}),
    "shape-mismatch": (lambda: folder(small=image(9, height=8)), {"crop": 30}),
    "slow-layout": (lambda: h5(np.tile(ROWS, 64), chunks=(200, 4096)), {}),
    "split-leak": (leak, {}),
    "stray-file": (lambda: (folder(), put(Path("images/class0/.DS_Store"), b"\0\0\0\1Bud1")), {}),
    "uneven-ranks": (one_tar, {"format": "webdataset", "world_size": 2, "batch_size": 3}),
    "unshuffled": (sorted_shards, {}),
    "unsupported": (newest_format, {"framework": "caffe"}),
}


@pytest.mark.parametrize("rule", CASES)
def test_the_command_clears_the_finding(rule, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, options = CASES[rule]
    make()
    (command,) = {f.fix for f in dsguard.scan(".", jobs=1, **options).findings if f.rule == rule}
    result = CliRunner().invoke(app, [*shlex.split(command)[1:], "--jobs", "1"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    after = dsguard.scan(next(Path().glob("*.shards"), "."), jobs=1, **options)
    assert after.datasets[0].records
    assert not [finding for finding in after.findings if finding.rule == rule]
