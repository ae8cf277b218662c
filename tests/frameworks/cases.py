"""Data on which scripts/consumers runs the real frameworks. It keeps what they did in observed/."""

import itertools
import json
import struct
from pathlib import Path

import h5py
import numpy as np

from tests.builders import image

OBSERVED = Path(__file__).with_name("observed")
# The passes after which an iterator that has not crashed is taken to be sound.
PASSES = 36


def observed(name):
    return [json.loads(line) for line in (OBSERVED / f"{name}.jsonl").read_text().splitlines()]


def record_sizes(records, spread):
    """Payload bytes, scattered over `spread` with no random generator that could change."""
    return [800 + (index * index * 7919 + index * 31) % (spread + 1) for index in range(records)]


def write_recordio(path, sizes, indexed):
    """A JPEG padded to each size. Returns the offsets."""
    jpeg, offsets = image(0, height=8, width=8), []
    with open(path, "wb") as file:
        for index, size in enumerate(sizes):
            offsets.append(file.tell())
            payload = (struct.pack("<IfQQ", 0, index % 3, index, 0) + jpeg).ljust(size, b"\0")
            file.write(struct.pack("<II", 0xCED7230A, size) + payload + bytes(-size % 4))
    if indexed:
        path.with_suffix(".idx").write_text(
            "".join(f"{key}\t{offset}\n" for key, offset in enumerate(offsets))
        )
    return offsets


def mxnet_cases():
    shapes = [(3, 1, 8), (5, 1, 8), (6, 1, 8), (13, 1, 16), (29, 1, 32), (16, 1, 16), (17, 2, 8), (27, 2, 16),
              (61, 2, 32), (25, 3, 10), (47, 3, 16), (64, 4, 16), (50, 4, 16), (119, 4, 32), (73, 5, 16),
              (99, 5, 16), (130, 6, 24), (100, 7, 15)]  # fmt: skip
    for (records, workers, batch), spread, indexed in itertools.product(
        shapes, (0, 301, 2999), (False, True)
    ):
        yield {"records": records, "workers": workers, "batch": batch, "spread": spread, "indexed": indexed}


def torch_cases():
    for records, ranks, batch, drop_last in itertools.product(
        (3, 15, 64, 65, 669), (1, 2, 7), (2, 8), (False, True)
    ):
        yield {"records": records, "ranks": ranks, "batch": batch, "drop_last": drop_last}


def _h5(path, rows=8, shape=(1, 4, 4), dtype="f4", labels=None, group="", libver=None, **options):
    with h5py.File(path, "w", libver=libver) as file:
        values = np.random.default_rng(len(path.name)).random((rows, *shape)) * 100
        file.create_dataset(group + "data", data=values.astype(dtype), **options)
        file[group + "label"] = (np.arange(rows if labels is None else labels) % 2).astype("f4")
    return path


def _oversized(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (53688, 1, 200, 200), "f4", chunks=(1, 1, 200, 200))
        file["label"] = np.zeros(53688, "f4")
    return path


def _cut(path):
    path.write_bytes(path.read_bytes()[:-100])
    return path


# Each gives the files of a source list, in a folder.
CAFFE_CASES = {
    **{
        dtype: lambda at, dtype=dtype: [_h5(at / "a.h5", dtype=dtype)]
        for dtype in ("f4", "f2", "f8", "u1", "i8", "bool", "S4")
    },
    "gzip": lambda at: [_h5(at / "a.h5", compression="gzip", shuffle=True, fletcher32=True)],
    "lzf": lambda at: [_h5(at / "a.h5", shape=(1, 40, 40), dtype="i8", compression="lzf")],
    "newest format": lambda at: [_h5(at / "a.h5", libver="latest", compression="gzip")],
    "in a group": lambda at: [_h5(at / "a.h5", group="g/")],
    "a label short": lambda at: [_h5(at / "a.h5", labels=7)],
    "fewer rows than a batch": lambda at: [_h5(at / "a.h5", rows=3)],
    "two files": lambda at: [_h5(at / "a.h5"), _h5(at / "bb.h5", rows=5)],
    "an empty file": lambda at: [_h5(at / "a.h5"), _h5(at / "bb.h5", rows=0)],
    "other rows": lambda at: [_h5(at / "a.h5"), _h5(at / "bb.h5", shape=(1, 5, 5))],
    "a space in the path": lambda at: [_h5(at / "a b.h5")],
    "cut off": lambda at: [_cut(_h5(at / "a.h5"))],
    "past INT_MAX": lambda at: [_oversized(at / "a.h5")],
}


def write_caffe_case(name, folder):
    source = folder / "source.txt"
    source.write_text("".join(f"{path}\n" for path in CAFFE_CASES[name](folder)))
    return source
