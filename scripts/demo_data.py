"""Write four small datasets, each with a fault that people really meet. Usage: demo_data.py FOLDER"""

import io
import struct
import sys
from pathlib import Path

import h5py
import lmdb
import numpy as np
from PIL import Image

RECORDS = 200
random = np.random.default_rng(0)


def photo():
    blobs = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((256, 192), Image.BICUBIC)
    encoded = io.BytesIO()
    blobs.save(encoded, "JPEG", quality=95)
    return encoded.getvalue()


def image_folder(folder):
    """One download stopped short, and one is an error page."""
    for index in range(RECORDS):
        path = folder / ("cat", "dog")[index % 2] / f"{index:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo())
    (folder / "cat/042.jpg").write_bytes(photo()[:9000])
    (folder / "dog/117.jpg").write_text("<!DOCTYPE html><html><title>404 Not Found</title></html>")


def hdf5(path):
    """Sorted by class, with a NaN."""
    data = random.normal(size=(RECORDS * 2, 1, 32, 32)).astype("f4")
    data[73, 0, 5, 5] = np.nan
    with h5py.File(path, "w") as file:
        file["data"], file["label"] = data, np.repeat(np.arange(4), RECORDS // 2)


def caffe_lmdb(path):
    """One Datum has too few pixels."""
    with lmdb.open(str(path), lock=False) as database, database.begin(write=True) as transaction:
        for index in range(RECORDS):
            pixels = random.bytes(60 if index == 150 else 100)
            datum = bytes(
                [0x08, 1, 0x10, 10, 0x18, 10, 0x22, len(pixels), *pixels, 0x28, random.integers(10)]
            )
            transaction.put(b"%08d" % index, datum)


def recordio(path):
    """One JPEG has 4 kB of zeros in its middle, which Pillow and OpenCV both decode without an error."""
    with path.open("wb") as data, path.with_suffix(".idx").open("w") as index_file:
        for index in range(RECORDS):
            image = photo()
            image = image[:5000] + bytes(4096) + image[9096:] if index == 17 else image
            payload = struct.pack("<IfQQ", 0, random.integers(5), index, 0) + image
            index_file.write(f"{index}\t{data.tell()}\n")
            data.write(struct.pack("<II", 0xCED7230A, len(payload)) + payload + bytes(-len(payload) % 4))


if __name__ == "__main__":
    top = Path(sys.argv[1])
    image_folder(top / "photos")
    hdf5(top / "scans.h5")
    caffe_lmdb(top / "digits.lmdb")
    recordio(top / "faces.rec")
