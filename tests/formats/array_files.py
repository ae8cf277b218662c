"""HDF5 files for tests, written and read back with h5py alone."""

import subprocess

import h5py
import numpy as np

from dsguard.formats import formats
from dsguard.model.columns import Blobs
from dsguard.model.options import Hints


def numbers(*shape, dtype="f4", seed=0):
    return (np.random.default_rng(seed).random(shape) * 100 + 1).astype(dtype)


def classes(count):
    return np.arange(count) % 3


def save(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
    return path


def store_blobs(file, name, values, **options):
    array = file.create_dataset(name, (len(values),), h5py.vlen_dtype(np.uint8), **options)
    for row, value in enumerate(values):
        array[row] = np.frombuffer(value, np.uint8)


def joined(paths, name):
    pieces = []
    for path in paths:
        with h5py.File(path) as file:
            pieces.append(file[name][...])
    return np.concatenate(pieces)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def survey(path, format="hdf5", **hints):
    return formats()[format].reader.survey(str(path), Hints(**hints))


def batches(spans):
    return [batch for span in spans for batch in formats()[span.format].reader.read(span, False)]


def stored(spans, name):
    columns = [batch.stored[name] for batch in batches(spans)]
    return (
        list(map(bytes, Blobs.concatenate(columns)))
        if isinstance(columns[0], Blobs)
        else np.concatenate(columns)
    )


def rows_of(report, rule):
    return sorted({row for finding in report.findings if finding.rule == rule for row in finding.records})


def h5dump_reads(path):
    return subprocess.run(["h5dump", str(path)], capture_output=True, check=False).returncode == 0
