"""Damage every image and container format in every way, and count what each checker notices."""

import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import dsguard
from scripts.benchmarks import inputs
from tests.builders import put

IMAGES = {
    "JPEG": (".jpg", {"quality": 92}),
    "JPEG, progressive": (".jpg", {"quality": 92, "progressive": True}),
    "PNG": (".png", {}),
    "WebP": (".webp", {"quality": 92}),
    "GIF": (".gif", {}),
    "TIFF, LZW": (".tif", {"compression": "tiff_lzw"}),
    "AVIF": (".avif", {"quality": 90, "speed": 10}),
    "JPEG 2000": (".jp2", {"quality_layers": [8]}),
    "BMP": (".bmp", {}),
    "PNM": (".ppm", {}),
}
CONTAINERS = {
    "HDF5": ("a.h5", inputs.write_hdf5),
    "LMDB": ("a.lmdb/data.mdb", lambda path, records: inputs.write_lmdb(path.parent, records)),
    "RecordIO": ("a.rec", inputs.write_recordio),
    "WebDataset": ("a.tar", inputs.write_tar),
    "TFRecord": ("a.tfrecord", inputs.write_tfrecord),
    "Parquet": ("a.parquet", inputs.write_parquet),
    "zip": ("a.zip", inputs.write_zip),
}
DAMAGE = {
    "cut": lambda data, at: data[:at],
    "4 kB zeroed": lambda data, at: data[:at] + bytes(len(data[at : at + 4096])) + data[at + 4096 :],
    "1,460 bytes lost": lambda data, at: data[:at] + data[at + 1460 :],
    "one bit flipped": lambda data, at: data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :],
}
RECORDS = 12


@cache
def encoded(photos, kind, seed):
    suffix, options = IMAGES[kind]
    file = io.BytesIO()
    inputs.crop(photos, seed, (400, 300)).save(file, Image.registered_extensions()[suffix], **options)
    return file.getvalue()


def pillow_pixels(data):
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
            return image.convert("RGB").tobytes()
    except Exception:
        return None


def opencv_refuses(data):
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) is None
    except cv2.error:
        return True


def jpeginfo_refuses(path):
    return not subprocess.run(["jpeginfo", "-c", path], capture_output=True).stdout.rstrip().endswith(b"OK")


def image_row(folder, photos, kind, damage, trials):
    """Damage that leaves every pixel as it was is not counted."""
    places, counts = random.Random(kind + damage), Counter()
    for trial in range(trials):
        whole = encoded(photos, kind, trial % 50)
        data = DAMAGE[damage](whole, places.randrange(len(whole)))
        pixels = pillow_pixels(data)
        if pixels != pillow_pixels(whole):
            path = put(folder / f"{trial}{IMAGES[kind][0]}", data)
            counts.update({"cases": 1, "Pillow": pixels is None, "OpenCV": opencv_refuses(data)})
            if path.suffix == ".jpg" and shutil.which("jpeginfo"):
                counts.update({"jpeginfo": jpeginfo_refuses(path)})
    counts["dsguard"] = len(dsguard.scan(folder, no_cache=True).bad_records())
    shutil.rmtree(folder)
    return counts


def container_row(folder, photos, kind, damage, trials):
    """Each trial harms one image of twelve, unless it cuts anywhere or spoils the index."""
    name, write = CONTAINERS[kind]
    places = random.Random(kind + damage)
    images = [encoded(photos, "JPEG", seed) for seed in range(RECORDS)]
    (folder / "whole").mkdir(parents=True)
    write(folder / "whole" / name, [(data, index // 6) for index, data in enumerate(images)])
    whole = (folder / "whole" / name).read_bytes()
    middles = [_middle_of(image, whole) for image in images]
    harmed = {}
    for trial in range(trials):
        record = harmed[str(trial)] = places.randrange(RECORDS)
        copy = shutil.copytree(folder / "whole", folder / "trials" / str(trial)) / name
        if damage == "wrong index":
            lines = copy.with_suffix(".idx").read_text().splitlines()
            lines[record] = f"{record}\t{int(lines[record].split()[1]) + places.randrange(1, 9999)}"
            put(copy.with_suffix(".idx"), "\n".join(lines) + "\n")
        elif damage == "cut anywhere":
            put(copy, whole[: places.randrange(max(middles))])
        else:
            put(copy, DAMAGE[damage](whole, middles[record] + places.randrange(-4096, 0)))
    noticed, named = set(), set()
    for finding in dsguard.scan(folder / "trials", no_cache=True).failing:
        trial = os.path.relpath(finding.file, folder / "trials").split("/")[0]
        noticed.add(trial)
        named.update([trial] * (harmed[trial] in finding.records))
    shutil.rmtree(folder)
    return {"cases": trials, "dsguard": len(noticed)} | ({"named": len(named)} if damage in DAMAGE else {})


def _middle_of(image, container):
    # A writer may compress or cut a value, so look for any short stretch near its middle.
    found = (container.find(image[at : at + 24]) for at in range(len(image) // 2, len(image), 24))
    return next(at for at in found if at >= 0)


def _percentages(counts, *names):
    return " / ".join(
        f"{int(1000 * counts[name] / counts['cases']) / 10:g}" for name in names if name in counts
    )


def main(photos, trials=400):
    photos, trials = Path(photos).resolve(), int(trials)
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top) / "cases"
        print(
            "| Image: dsguard / Pillow / OpenCV / jpeginfo |", " | ".join(DAMAGE), "|\n" + "| --- " * 5 + "|"
        )
        for kind in IMAGES:
            rows = (image_row(folder, photos, kind, damage, trials) for damage in DAMAGE)
            cells = (_percentages(counts, "dsguard", "Pillow", "OpenCV", "jpeginfo") for counts in rows)
            print(f"| {kind} |", " | ".join(cells), "|", flush=True)
        print(
            "\n| Container: found / record named |",
            " | ".join(DAMAGE),
            "| cut anywhere | wrong index |\n" + "| --- " * 7 + "|",
        )
        for kind in CONTAINERS:
            damages = [*DAMAGE, "cut anywhere", *["wrong index"] * (kind == "RecordIO")]
            rows = (container_row(folder, photos, kind, damage, trials // 2) for damage in damages)
            cells = [_percentages(counts, "dsguard", "named") for counts in rows]
            print(f"| {kind} |", " | ".join([*cells, "no index"][:6]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
