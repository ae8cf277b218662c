"""Mutated HDF5 and NumPy files never raise, and every lost row has a finding.

For HDF5, only the structures that dsguard parses itself are mutated in this process: the superblock,
pointers, heap blocks and chunks. The library may crash on others, which is why scans run it in a worker.
"""

import io
import random
from contextlib import suppress

import h5py
import numpy as np
import pytest

from dsguard.formats import formats
from dsguard.formats.base import NotThisFormatError
from dsguard.model.options import Hints
from tests.formats.array_files import classes, numbers, store_blobs
from tests.fuzz.test_records import INPUTS, JPEG, mutated

TOKENS = ["0", "9", "9999", "-", ",", "()", "(", "O", "U", "V", "S", "b", "True"]

pytestmark = pytest.mark.filterwarnings("error")


def read_soundly(name, path):
    reader = formats()[name].reader
    with suppress(NotThisFormatError):
        for part in reader.survey(str(path), Hints()):
            for span in part.spans:
                read = list(reader.read(span, False))
                assert sum(batch.count for batch in read) == span.records
                for batch in read:
                    reader.interpret(span, batch)
                    blamed = np.zeros(batch.count, bool)
                    for finding in batch.findings:
                        blamed[finding.records.start : finding.records.stop] = True
                    assert batch.lost is None or blamed[batch.lost].all()
            for span in part.side_spans:
                for batch in reader.read(span, False):
                    reader.interpret(span, batch)


def hdf5_seed(path, **options):
    """A file, and the offsets of what dsguard parses."""
    with h5py.File(path, "w") as file:
        store_blobs(file, "data", [JPEG * row for row in range(9)], **options)
        file.create_dataset("label", data=numbers(9, 3), **options)
        file.create_dataset("classes", data=["cat", "dog"], **options)
        places = [*range(13, 15), 20, *range(40, 48)]
        for array in file.values():
            if array.chunks:
                chunk = array.id.get_chunk_info(0)
                places += range(chunk.byte_offset, chunk.byte_offset + chunk.size)
            else:
                places += range(start := array.id.get_offset(), start + array.id.get_storage_size())
    data = path.read_bytes()
    return data, [*places, *range(data.index(b"GCOL"), data.index(b"GCOL") + 400)]


def test_hdf5(tmp_path):
    rng, path = random.Random(0), tmp_path / "a.h5"
    layouts = ({}, {"chunks": True}, {"compression": "gzip", "shuffle": True})
    seeds = [hdf5_seed(path, **options) for options in layouts]
    for _ in range(INPUTS):
        data, places = rng.choice(seeds)
        changed, harmed = mutated(rng, data, places), bytearray(data)
        for place in (place for place in places if place < len(changed)):
            harmed[place] = changed[place]
        path.write_bytes(harmed[: len(changed)])
        read_soundly("hdf5", path)


def saved(saver, *arrays, **named):
    saver(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


def test_numpy(tmp_path):
    rng = random.Random(0)
    arrays = [
        numbers(5, 3),
        numbers(4, 3, 2).T,
        np.array(["é", "word"]),
        np.zeros(3, "u1,(2,)f8"),
        np.array([JPEG] * 3),
    ]
    seeds = [(".npy", saved(np.save, array)) for array in arrays]
    for saver in (np.savez, np.savez_compressed):
        seeds.append((".npz", saved(saver, x=numbers(3, 6).T, y=classes(6), classes=["a", "b"], scale=2.0)))
    for _ in range(INPUTS):
        suffix, data = rng.choice(seeds)
        data = mutated(rng, data)
        if rng.randrange(2):
            at = rng.randrange(10, 80)
            data = data[:at] + rng.choice(TOKENS).encode() + data[at + 1 :]
        (path := tmp_path / f"a{suffix}").write_bytes(data)
        read_soundly("npy", path)
