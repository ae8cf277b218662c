"""Usage: python scripts/consumers/real_caffe.py FOLDER

Installs Caffe 1.0 in FOLDER with micromamba (3 GB). Observes which HDF5 files it reads correctly,
compares that with dsguard's verdicts, and has HDF5Data and Data read the output of `dsguard shard`.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import h5py
import harness
import numpy as np

import dsguard
from tests.frameworks import cases

BATCH = 4


class Caffe:
    def __init__(self, folder):
        """conda-forge's Caffe is linked to an older OpenCV than the one that it installs."""
        for name, package in (("caffe", "caffe=1.0"), ("caffe-opencv", "libopencv=4.2.0=py38_7")):
            if not (folder / name).exists():
                subprocess.run(
                    ["micromamba", "create", "-qy", "-p", folder / name, "-c", "conda-forge", package],
                    check=True,
                )
        links = folder / "caffe-links"
        links.mkdir(exist_ok=True)
        for library in (f"libopencv_{name}.so.4.2" for name in ("core", "imgproc", "imgcodecs")):
            if not (links / library).exists():
                (links / library).symlink_to(folder / "caffe-opencv" / "lib" / library)
        self._python, self._env = (
            folder / "caffe" / "bin" / "python",
            os.environ | {"LD_LIBRARY_PATH": str(links)},
        )

    def run(self, layer, source, batch, steps):
        request = {"layer": layer, "source": str(source), "batch": batch, "steps": steps}
        return harness.probe(self._python, "caffe_reads.py", request, self._env)

    def read(self, layer, source, records):
        """Each record's label and the sum of its data."""
        return harness.answer(self.run(layer, source, 1, records))


def stored(source):
    rows = []
    for path in source.read_text().splitlines():
        with h5py.File(path) as file:
            rows += [
                [label, data.astype("f8").sum()]
                for label, data in zip(file["label"], file["data"], strict=True)
            ]
    return rows


def observe(caffe, scratch):
    for number, name in enumerate(cases.CAFFE_CASES):
        (scratch / str(number)).mkdir()
        source = cases.write_caffe_case(name, scratch / str(number))
        finished = caffe.run("HDF5Data", source, BATCH, 5)
        if finished.returncode:
            fatal = [line.partition("] ")[2] for line in finished.stderr.splitlines() if line.startswith("F")]
            yield {
                "case": name,
                "outcome": "stops",
                "message": (fatal or [finished.stderr])[0].replace(str(source.parent), "").strip(),
            }
        else:
            read, rows = json.loads(finished.stdout), stored(source)
            right = np.allclose(read, [rows[index % len(rows)] for index in range(len(read))], rtol=1e-4)
            yield {"case": name, "outcome": "reads" if right else "misreads"}


def read_shards(caffe, scratch):
    expected = harness.labelled_images(scratch / "images")
    with h5py.File(scratch / "big.h5", "w", libver="latest") as file:
        file.create_dataset(
            "data", data=np.arange(45 * 16, dtype="f4").reshape(45, 1, 4, 4), compression="gzip"
        )
        file["label"] = np.arange(45, dtype="f4")
        rows = [[index, float(row.sum())] for index, row in enumerate(file["data"])]
    dsguard.shard(scratch / "big.h5", max_elems=300, shuffle=True)
    yield (
        "HDF5Data reads shuffled shards",
        sorted(caffe.read("HDF5Data", scratch / "big.shards/shards.txt", 45)) == rows,
    )
    dsguard.shard(scratch / "images", output=scratch / "pixels", to="hdf5", resize="8x8")
    yield (
        "HDF5Data reads converted images",
        sorted(caffe.read("HDF5Data", scratch / "pixels/shards.txt", 45)) == expected,
    )
    for name, source, options in (
        ("encoded", "images", {"to": "lmdb"}),
        ("raw", "images", {"to": "lmdb", "resize": "8x8"}),
        ("shuffled", "raw", {"shuffle": True}),
    ):
        dsguard.shard(scratch / source, output=scratch / name, shards=3, **options)
        databases = [file.parent for file in (scratch / name).glob("*/data.mdb")]
        yield (
            f"Data reads {name} Datums",
            sorted(row for path in databases for row in caffe.read("Data", path, 15)) == expected,
        )


if __name__ == "__main__":
    caffe = Caffe(harness.environments(__doc__))
    with tempfile.TemporaryDirectory() as scratch:
        harness.keep(cases.OBSERVED / "caffe.jsonl", list(observe(caffe, Path(scratch))))
        checks = dict(read_shards(caffe, Path(scratch)))
    harness.conclude(checks, "caffe")
