"""Mutated LMDB and RecordIO files and payloads never raise, and quick reads agree with full ones."""

import os
import pickle
import random
from contextlib import suppress

import msgpack
import numpy as np
import pytest

from dsguard.errors import RefusedError
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.lmdb import values
from dsguard.formats.lmdb.layout import Convention, Naming
from dsguard.formats.recordio.reindex import rebuilt_index
from dsguard.model.columns import Blobs
from tests.formats.lmdb import builders as lmdb
from tests.formats.readout import read_out
from tests.formats.recordio import builders as recordio

INPUTS = int(os.environ.get("DSGUARD_FUZZ", "200"))
JPEG = b"\xff\xd8\xff\xe0 only the signature is looked at"
WORDS = [bytes(8), b"\xff" * 8, b"\xff\xff\xff\x7f", b"\2\0", b"\1\0", b"\n", b"\t", b"-", recordio.MAGIC]

pytestmark = pytest.mark.filterwarnings("error")


def mutated(rng, data, places=None):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = min(rng.choice(places) if places else rng.randrange(len(data) + 1), len(data))
        kind, length = rng.randrange(10), rng.choice([1, 4, 30, 4096])
        if kind < 4:
            data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        elif kind < 8:
            word = rng.choice([*WORDS, rng.randbytes(2), bytes(length)])
            data[at : at + len(word)] = word
        else:
            del data[at : at + length if kind == 8 else None]
    return bytes(data)


def read_soundly(name, file, also_quickly):
    with suppress(NotThisFormatError):
        full = read_out(name, file)
        if also_quickly:
            quick = read_out(name, file, quick=True)
            assert (quick.keys, quick.sizes, quick.offsets) == (full.keys, full.sizes, full.offsets)
        blamed = {record for finding in full.findings for record in finding.records}
        assert {row for row, record in enumerate(full.records) if record is None} <= blamed
        assert blamed <= set(range(len(full.records)))


def test_recordio(tmp_path):
    rng, rec, seeds = random.Random(0), tmp_path / "train.rec", []
    faces = {key: payload[:40] for key, payload in recordio.faces().items()}
    for given in (
        dict(enumerate(recordio.packed([(JPEG + recordio.MAGIC * n, n) for n in range(8)]))),
        {n: recordio.pack([2, 5, *[0, 0, 0, 1, 1] * n], JPEG) for n in range(1, 5)},
        {n: recordio.MAGIC * n for n in range(6)},
        faces,
    ):
        recordio.write(rec, given.values(), list(given))
        seeds.append((rec.read_bytes(), rec.with_suffix(".idx").read_bytes()))
    for _ in range(INPUTS):
        (data, index), harmed = rng.choice(seeds), rng.randrange(4)
        rec.write_bytes(mutated(rng, data) if harmed else data)
        rec.with_suffix(".idx").write_bytes(index if harmed > 1 else mutated(rng, index))
        if harmed == 3:
            rec.with_suffix(".idx").unlink()
        read_soundly("recordio", rec, rng.random() < 0.2)
        if rng.random() < 0.2:
            with suppress(RefusedError):
                assert rebuilt_index(str(rec)).endswith(b"\n")


def test_lmdb(tmp_path):
    rng, file, seeds = random.Random(0), tmp_path / "fuzzed.lmdb", []
    images = [JPEG + bytes(size) for size in (0, 900, 1500, 5000) * 3]
    records = [(image, 1) for image in images]
    for entries in (
        lmdb.caffe(records),
        lmdb.scene_text(images),
        lmdb.stylegan(images),
        lmdb.folder2lmdb(records, pickle.dumps),
    ):
        for version in (0, 1):
            data = lmdb.write(tmp_path / str(len(seeds)), entries, 9, lib_version=version).read_bytes()
            # Most of a file is zeros, so aim at what lies near anything else.
            places = np.flatnonzero(np.convolve(np.frombuffer(data, np.uint8), np.ones(5), "same"))
            seeds.append((data, places.tolist()))
    for _ in range(INPUTS):
        file.write_bytes(mutated(rng, *rng.choice(seeds)))
        read_soundly("lmdb", file, rng.random() < 0.2)


PAYLOADS = {
    "datum": [lmdb.datum(JPEG, -1), lmdb.datum(bytes(4), 1, (1, 2, 2)), lmdb.datum([0.5] * 4, 1, (1, 2, 2))],
    "caffe2": [
        lmdb.field(1, image) + lmdb.field(1, lmdb.field(2, 2) + lmdb.field(4, 3))
        for image in (
            lmdb.field(2, 4) + lmdb.field(6, JPEG),
            lmdb.field(1, 2) * 2 + lmdb.field(2, 3) + lmdb.field(5, bytes(4)),
        )
    ],
    "pickle": [
        pickle.dumps({"image": JPEG, "y": np.array([3]), "s": {1}}, protocol) for protocol in (2, 4, 5)
    ],
    "msgpack": [msgpack.packb([JPEG, {b"nd": False, b"type": "<i2", b"data": b"ab"}, {"a": [1.5, None]}])],
}


@pytest.mark.parametrize("kind", PAYLOADS)
def test_payloads(kind):
    rng = random.Random(0)
    for _ in range(INPUTS // 10):
        seed = rng.choice(PAYLOADS[kind])
        column = Blobs.of([mutated(rng, seed) for _ in range(10)] + [seed] * rng.choice([0, 10]))
        found, plan = values.infer([b"key"] * len(column), column)
        content = values.content(column, Convention("", found, Naming.KEPT, plan))
        assert all(len(field.column) == len(column) for field in content.fields.values())
