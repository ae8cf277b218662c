"""Seeded inputs, written with each format's own library or as raw bytes."""

import io
import struct
import tarfile
import zipfile
import zlib
from functools import cache, partial
from itertools import islice
from multiprocessing import Pool

import google_crc32c
import h5py
import lmdb
import numpy as np
import pyarrow
import pyarrow.parquet
from isal import isal_zlib
from PIL import Image

CLASSES = 100


@cache
def _originals(photos):
    return [Image.open(path).convert("RGB") for path in sorted(photos.iterdir())]


def crop(photos, seed, size):
    random = np.random.default_rng(seed)
    image = _originals(photos)[seed % len(_originals(photos))]
    left, top, right, bottom = random.uniform(0, 0.12, 4) * (image.size * 2)
    return image.resize(size, Image.BILINEAR, (left, top, image.width - right, image.height - bottom))


def _encoded(image, encoding, **options):
    file = io.BytesIO()
    image.save(file, encoding, **options)
    return file.getvalue()


def jpeg(photos, seed):
    """About 100 kB. As in ImageNet, many have Huffman tables of their own and full-size chroma."""
    image = crop(photos, seed, (640, 480))
    return _encoded(image, "JPEG", quality=92, optimize=seed % 2 == 0, subsampling=0 if seed % 3 else 2)


def png(photos, seed):
    return _encoded(crop(photos, seed, (264, 198)), "PNG")


def _write_image(make, photos, folder, suffix, seed):
    path = folder / f"{seed * 7919 % CLASSES:03}" / f"{seed:07}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(make(photos, seed))


def image_folder(folder, photos, count, make=jpeg, suffix=".jpg"):
    with Pool() as pool:
        pool.map(partial(_write_image, make, photos, folder, suffix), range(count), 256)


def folder_records(folder):
    """(bytes, label) pairs, with the classes mixed."""
    paths = sorted(folder.glob("*/*"), key=lambda path: path.name)
    return ((path.read_bytes(), int(path.parent.name)) for path in paths)


@cache
def _pixels(photos):
    return [np.asarray(crop(photos, seed, (200, 200))) for seed in range(len(_originals(photos)))]


def tile(photos, seed):
    """A distinct 32 x 32 patch for each seed."""
    place, image = divmod(seed, len(_pixels(photos)))
    row, column = divmod(place * 11 % 168**2, 168)
    return _pixels(photos)[image][row : row + 32, column : column + 32]


def tiny_jpeg(photos, seed):
    return _encoded(Image.fromarray(tile(photos, seed)), "JPEG", quality=90)


def tiny_records(photos, count):
    with Pool() as pool:
        for seed, data in enumerate(pool.imap(partial(tiny_jpeg, photos), range(count), 4096)):
            yield data, seed * 7919 % 10


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _nested(field, data):
    return _varint(field << 3 | 2) + _varint(len(data)) + data


def encoded_datum(data, label):
    return _nested(4, data) + b"\x28" + _varint(label) + b"\x38\x01"


def raw_datum(data, label):
    return b"\x08\x03\x10\x20\x18\x20" + _nested(4, data) + b"\x28" + _varint(label)


def _lots(records, size):
    records = iter(records)
    return iter(lambda: list(islice(records, size)), [])


def write_lmdb(path, records, datum=encoded_datum):
    with lmdb.open(str(path), map_size=1 << 40, sync=False, lock=False) as database:
        for lot in _lots(enumerate(records), 1000):
            with database.begin(write=True) as transaction:
                for index, record in lot:
                    transaction.put(b"%08d" % index, datum(*record), append=True)


def write_recordio(path, records):
    magic = struct.pack("<I", 0xCED7230A)
    with path.open("wb") as file, path.with_suffix(".idx").open("w") as index_file:
        for index, (data, label) in enumerate(records):
            index_file.write(f"{index}\t{file.tell()}\n")
            payload = struct.pack("<IfQQ", 0, label, index, 0) + data
            # A writer cuts a payload wherever it holds the magic number on a multiple of four.
            cut = payload.find(magic)
            pieces = [(1, payload[:cut]), (3, payload[cut + 4 :])] if cut % 4 == 0 else [(0, payload)]
            for flag, piece in pieces:
                file.write(
                    magic + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
                )


def write_hdf5(path, records):
    with h5py.File(path, "w") as file:
        images = file.create_dataset("data", (0,), h5py.vlen_dtype(np.uint8), maxshape=(None,))
        labels = []
        for lot in _lots(records, 1000):
            images.resize((len(labels) + len(lot),))
            for data, label in lot:
                images[len(labels)] = np.frombuffer(data, np.uint8)
                labels.append(label)
        file["label"] = labels


def write_tar(path, records):
    with tarfile.open(path, "w") as archive:
        for index, (data, label) in enumerate(records):
            for field, value in ("jpg", data), ("cls", b"%d" % label):
                member = tarfile.TarInfo(f"{index:08}.{field}")
                member.size = len(value)
                archive.addfile(member, io.BytesIO(value))


def write_zip(path, records):
    with zipfile.ZipFile(path, "w") as archive:
        for index, (data, label) in enumerate(records):
            archive.writestr(f"{label:03}/{index:08}.jpg", data)


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def write_tfrecord(path, records):
    def feature(name, kind, value):
        return _nested(1, _nested(1, name) + _nested(2, _nested(kind, _nested(1, value))))

    with path.open("wb") as file:
        for data, label in records:
            example = _nested(1, feature(b"image/encoded", 1, data) + feature(b"label", 3, _varint(label)))
            length = struct.pack("<Q", len(example))
            file.write(length + masked_crc(length) + example + masked_crc(example))


def write_parquet(path, records):
    """As the datasets package writes images: row groups of 100."""
    image = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    schema = pyarrow.schema({"image": image, "label": pyarrow.int64()})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for lot in _lots(records, 100):
            rows = [{"image": {"bytes": data, "path": None}, "label": label} for data, label in lot]
            writer.write_table(pyarrow.Table.from_pylist(rows, schema))


def _float_rows(count, shape):
    random = np.random.default_rng(0)
    step = max((32 << 20) // (4 * int(np.prod(shape))), 1)
    for first in range(0, count, step):
        yield first, random.random((min(step, count - first), *shape), np.float32)


def float_hdf5(path, count, shape):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", (count, *shape), "f4")
        for first, rows in _float_rows(count, shape):
            data[first : first + len(rows)] = rows
        file["label"] = np.random.default_rng(1).integers(0, CLASSES, count)


def gzip_float_hdf5(path, count, width):
    """Compressed by ISA-L, since h5py would take minutes."""
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", (count, width), "f4", chunks=(250, width), compression="gzip")
        for first in range(0, count, 250):
            rows = np.random.default_rng(first).random((250, width), np.float32)
            data.id.write_direct_chunk((first, 0), isal_zlib.compress(rows))
        file["label"] = np.random.default_rng(1).integers(0, CLASSES, count)


def float_npy(path, count, shape):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, *shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for _, rows in _float_rows(count, shape):
            rows.tofile(file)


GZIP_SIDE, GZIP_CHUNK = 128, 16


def _gzip_chunk(photos, first):
    side = GZIP_SIDE, GZIP_SIDE
    return zlib.compress(np.stack([crop(photos, first + row, side) for row in range(GZIP_CHUNK)]), 4)


def gzip_hdf5(path, photos, count):
    """Raw photos in the chunks that h5py's default gzip would make, compressed on all cores."""
    count -= count % GZIP_CHUNK
    row = GZIP_SIDE, GZIP_SIDE, 3
    with Pool() as pool, h5py.File(path, "w") as file:
        data = file.create_dataset("data", (count, *row), "u1", chunks=(GZIP_CHUNK, *row), compression="gzip")
        firsts = range(0, count, GZIP_CHUNK)
        for first, chunk in zip(firsts, pool.imap(partial(_gzip_chunk, photos), firsts, 8), strict=True):
            data.id.write_direct_chunk((first, 0, 0, 0), chunk)
        file["label"] = np.random.default_rng(1).integers(0, CLASSES, count)
