"""Mutated tar, TFRecord and Parquet files never raise, and every lost record has a finding."""

import gzip
import io
import random
import tarfile
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest

from dsguard.formats import formats
from dsguard.formats.base import NotThisFormatError
from dsguard.model.options import Hints
from tests.formats.parquet import builders as parquet
from tests.formats.tfrecord.builders import example, framed
from tests.formats.webdataset.builders import archive, entry, npy, places
from tests.fuzz.test_records import INPUTS, JPEG, mutated

pytestmark = pytest.mark.filterwarnings("error")

MEMBERS = [
    (f"{'d' * 120 * (n == 1)}/{n}.{field}", value)
    for n in range(3)
    for field, value in {"jpg": JPEG, "cls": b"1", "npy": npy(np.ones((2, 2))), "json": b"[1]"}.items()
]
EXAMPLES = [
    example(
        {"image/encoded": JPEG, "image/height": 2, "label": n, "x": [0.5] * 3, "object/name": [b"a"] * n},
        {"frames": [JPEG] * n, "steps": [[1, 2]] * n},
    )
    for n in range(4)
]


def resealed(rng, data, headers):
    """Change a header and mend its checksum, so that the change gets past it."""
    at = rng.choice(headers)
    block = bytearray(data[at : at + 512])
    for _ in range(rng.randint(1, 3)):
        block[rng.choice([0, 1, 2, 156, 156, 257, 345, 482, *range(124, 136)])] = rng.choice(
            b"\0\x80\xff ./-0127LKxgS5"
        )
    block[148:156] = b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return data[:at] + block + data[at + 512 :]


def test_tar(tmp_path):
    rng = random.Random(0)
    folder = [entry("t", tarfile.DIRTYPE), *((f"t/{c}/{n}.jpg", JPEG) for c in "ab" for n in range(2))]
    seeds = [archive(MEMBERS), archive(MEMBERS, layout=tarfile.GNU_FORMAT), archive(folder)]
    headers = [
        [at for i in places(seed).values() for at in (i.offset, i.offset_data - 512)] for seed in seeds
    ]
    for _ in range(INPUTS):
        choice, way = rng.randrange(3), rng.randrange(8)
        data = seeds[choice]
        if way < 3:
            data = resealed(rng, data, headers[choice])
        elif way < 7:
            data = mutated(
                rng, data, [at + shift for at in headers[choice] for shift in (0, 130, 512, 515, 530)]
            )
        else:
            data = mutated(rng, gzip.compress(data, 1, mtime=0))
        read_rows("webdataset", data, tmp_path / "a.tar")


def test_tfrecord(tmp_path):
    rng = random.Random(0)
    for _ in range(INPUTS):
        way = rng.randrange(8)
        if way < 5:
            data = framed(mutated(rng, value) if rng.random() < 0.4 else value for value in EXAMPLES)
        else:
            data = mutated(rng, framed(EXAMPLES) if way < 7 else gzip.compress(framed(EXAMPLES), 1, mtime=0))
        read_rows("tfrecord", data, tmp_path / "a.tfrecord")


def test_parquet(tmp_path):
    rng, seeds = random.Random(0), []
    nested = parquet.every_type().select(["struct", "deep", "map", "pairs", "category"])
    for table in (parquet.labelled([(JPEG, n) for n in range(3)]), nested):
        for store_schema in (True, False):
            pq.write_table(table, file := io.BytesIO(), compression="none", store_schema=store_schema)
            seeds.append(file.getvalue())
    for _ in range(INPUTS):
        read_rows("parquet", mutated(rng, rng.choice(seeds)), tmp_path / "a.parquet")


def read_rows(name, data, file):
    reader = formats()[name].reader
    # Some file systems flush a file that is overwritten, which would take longer than all the rest.
    file.unlink(missing_ok=True)
    file.write_bytes(data)
    with suppress(NotThisFormatError):
        for span in (span for part in reader.survey(str(file), Hints()) for span in part.spans):
            batches = [batch for batch in reader.read(span, False) if batch.count]
            assert sum(b.count for b in batches) == sum(b.count for b in reader.read(span, True))
            for batch in batches:
                fields = reader.interpret(span, batch).fields
                assert all(len(field.column) == batch.count for field in fields.values())
                blamed = {record for finding in batch.findings for record in finding.records}
                assert batch.lost is None or set(np.flatnonzero(batch.lost)) <= blamed
