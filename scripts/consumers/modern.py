#!/usr/bin/env python3
"""Read dsguard's WebDataset, Parquet and TFRecord shards with the packages that people train with.

    python scripts/consumers/modern.py FOLDER

Run it with the Python that has dsguard[parquet]. FOLDER gets a virtual environment of about 2 GB, which
later runs reuse. Every record that a package returns is compared with the source.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

PACKAGES = ("webdataset", "datasets", "tensorflow-cpu", "pillow")
CLASSES = ["ant", "bee", "cat"]
RECORDS = 60
SHAPE = (2, 3)

# An image's bytes, or an array's values, with the class.
Record = tuple[bytes, int]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inside", metavar="DSGUARD_PYTHON", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            os.environ |= {"HF_HOME": scratch, "HF_HUB_OFFLINE": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}
            sys.exit(0 if compare_all(Path(scratch), arguments.inside) else 1)
    python = arguments.folder.absolute() / "bin/python"
    if not python.exists():
        venv.create(arguments.folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
    sys.exit(
        subprocess.run([python, "-P", __file__, python.parents[1], "--inside", sys.executable]).returncode
    )


def compare_all(scratch: Path, python: str) -> bool:
    def shard(source: Path, name: str, *options: str) -> list[str]:
        command = ["shard", source, "-o", scratch / name, "--shuffle", "--shards", "3", *options]
        subprocess.run([python, "-m", "dsguard", *command], check=True, stdout=subprocess.DEVNULL)
        return (scratch / name / "shards.txt").read_text().splitlines()

    readers = {
        "webdataset": [webdataset_records, datasets_tar_records],
        "parquet": [datasets_records],
        "tfrecord": [tensorflow_records],
    }
    sources = {"images": make_images(scratch / "images"), "arrays": make_arrays(scratch / "arrays.npz")}
    agreed = True
    for kind, (source, expected) in sources.items():
        for target, own_readers in readers.items():
            name = f"{kind}-{target}"
            converted = shard(source, name, "--to", target)
            for step, shards in {
                "converted": converted,
                "copied": shard(scratch / name, f"{name}-2"),
            }.items():
                for reader in own_readers:
                    is_same = sorted(reader(shards, kind == "images")) == sorted(expected)
                    print(f"{'ok' if is_same else 'DIFFERS':8}{kind}, {step} to {target}: {reader.__doc__}")
                    agreed &= is_same
    return agreed


def make_images(folder: Path) -> tuple[Path, list[Record]]:
    rng, records = np.random.default_rng(0), []
    for index in range(RECORDS):
        path = folder / CLASSES[index % 3] / f"photo.{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).save(path)
        records.append((path.read_bytes(), index % 3))
    return folder, records


def make_arrays(path: Path) -> tuple[Path, list[Record]]:
    data = np.random.default_rng(0).random((RECORDS, *SHAPE), np.float32)
    np.savez(path, data=data, label=np.arange(RECORDS) % 3)
    return path, [(row.tobytes(), index % 3) for index, row in enumerate(data)]


def array_bytes(values: object) -> bytes:
    array = np.asarray(values, np.float32)
    assert array.shape == SHAPE
    return array.tobytes()


def webdataset_records(shards: list[str], of_images: bool) -> Iterator[Record]:
    """webdataset.WebDataset"""
    import webdataset

    sizes = json.loads(Path(shards[0]).with_name("sizes.json").read_text())
    for shard in shards:
        raw = list(webdataset.WebDataset(shard, shardshuffle=False))
        assert len(raw) == sizes[Path(shard).name]
        for sample, decoded in zip(
            raw, webdataset.WebDataset(shard, shardshuffle=False).decode("pil"), strict=True
        ):
            assert not of_images or decoded["jpg"].size == (32, 24)
            yield sample["jpg"] if of_images else array_bytes(decoded["data.npy"]), decoded["cls"]


def datasets_tar_records(shards: list[str], of_images: bool) -> Iterator[Record]:
    """datasets.load_dataset("webdataset")"""
    import datasets

    datasets.disable_progress_bars()
    rows = datasets.load_dataset("webdataset", data_files=shards, split="train")
    for row in rows.cast_column("jpg", datasets.Image(decode=False)) if of_images else rows:
        yield row["jpg"]["bytes"] if of_images else array_bytes(row["data.npy"]), row["cls"]


def datasets_records(shards: list[str], of_images: bool) -> Iterator[Record]:
    """datasets.load_dataset("parquet")"""
    import datasets

    datasets.disable_progress_bars()
    rows = datasets.load_dataset("parquet", data_files=shards, split="train")
    if of_images:
        assert rows.features["label"].names == CLASSES
        assert all(row["image"].size == (32, 24) for row in rows)
        rows = rows.cast_column("image", datasets.Image(decode=False))
    for row in rows:
        yield row["image"]["bytes"] if of_images else array_bytes(row["data"]), row["label"]


def tensorflow_records(shards: list[str], of_images: bool) -> Iterator[Record]:
    """tf.data.TFRecordDataset"""
    import tensorflow as tf

    value, label = ("image/encoded", "image/class/label") if of_images else ("data", "label")
    features = {
        value: tf.io.FixedLenFeature([], tf.string)
        if of_images
        else tf.io.FixedLenFeature(SHAPE, tf.float32),
        label: tf.io.FixedLenFeature([], tf.int64),
    }
    for record in tf.data.TFRecordDataset(shards):
        parsed = tf.io.parse_single_example(record, features)
        assert not of_images or tf.io.decode_jpeg(parsed[value]).shape == (24, 32, 3)
        yield parsed[value].numpy() if of_images else array_bytes(parsed[value]), int(parsed[label])


if __name__ == "__main__":
    main()
