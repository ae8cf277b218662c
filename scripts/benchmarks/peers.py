"""The scripts that people write instead of running dsguard. Usage: python -m benchmarks.peers NAME PATH

Each imports only what it needs, since its start-up is timed too.
"""

import io
import os
import struct
import sys
from functools import partial
from multiprocessing import get_context

CORES = len(os.sched_getaffinity(0))
SLICE_BYTES = 32 << 20
BUFFER_BYTES = 1 << 30


def on_every_core(work, path):
    # The quickest way to start, though not the default.
    with get_context("fork").Pool(CORES) as pool:
        pool.map(partial(work, path), range(CORES))


def _files(folder, core):
    return [os.path.join(top, name) for top, _, names in os.walk(folder) for name in names][core::CORES]


def _decoder():
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    return lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR).shape


def opencv(folder, core):
    import cv2

    cv2.setNumThreads(1)
    for path in _files(folder, core):
        assert cv2.imread(path) is not None


def pillow(folder, core):
    from PIL import Image

    for path in _files(folder, core):
        with Image.open(path) as image:
            image.load()


def recordio(path, core):
    decode = _decoder()
    with open(path.removesuffix(".rec") + ".idx") as index, open(path, "rb") as file:
        offsets = [int(line.split()[1]) for line in index]
        for offset in offsets[core * len(offsets) // CORES : (core + 1) * len(offsets) // CORES]:
            file.seek(offset)
            _, length = struct.unpack("<II", file.read(8))
            if length < 1 << 29:
                decode(file.read(length)[24:])


def raw_datums(path, core):
    import lmdb
    import numpy as np
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    schema = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    message = schema.message_type.add(name="Datum")
    for number, name in enumerate(["channels", "height", "width", "data", "label"], 1):
        message.field.add(name=name, number=number, type=12 if name == "data" else 5, label=1)
    described = descriptor_pool.DescriptorPool().AddSerializedFile(schema.SerializeToString())
    datum = message_factory.GetMessageClass(described.message_types_by_name["Datum"])()
    with lmdb.open(path, readonly=True, lock=False) as database, database.begin() as transaction:
        count, cursor = database.stat()["entries"], transaction.cursor()
        first, stop = core * count // CORES, (core + 1) * count // CORES
        cursor.set_key(b"%08d" % first)
        for _, value in zip(range(first, stop), cursor.iternext(keys=False), strict=False):
            datum.ParseFromString(value)
            np.frombuffer(datum.data, np.uint8).reshape(datum.channels, datum.height, datum.width)


def tar(path, core):
    import tarfile

    decode = _decoder()
    with tarfile.open(path) as archive:
        for member in archive.getmembers()[2 * core :: 2 * CORES]:
            decode(archive.extractfile(member).read())


def zip_archive(path, core):
    import zipfile

    decode = _decoder()
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist()[core::CORES]:
            decode(archive.read(name))


def tfrecord(path, core):
    """Less than TensorFlow does: it finds the image without parsing the Example."""
    import google_crc32c

    decode = _decoder()
    with open(path, "rb") as file:
        for index, header in enumerate(iter(lambda: file.read(12), b"")):
            (length,) = struct.unpack_from("<Q", header)
            if index % CORES == core:
                example = file.read(length)
                google_crc32c.value(example)
                decode(memoryview(example)[example.index(b"\xff\xd8\xff") :])
            file.seek(4 if index % CORES == core else length + 4, io.SEEK_CUR)


def parquet(path, core):
    import pyarrow.parquet

    decode, file = _decoder(), pyarrow.parquet.ParquetFile(path)
    for group in range(core, file.num_row_groups, CORES):
        for image in file.read_row_group(group, use_threads=False)["image"].to_pylist():
            decode(image["bytes"])


def _slices(data, core, cores, nbytes=SLICE_BYTES):
    step = max(nbytes // data[:1].nbytes // 16, 1) * 16
    return (data[first : first + step] for first in range(core * step, len(data), cores * step))


def h5py_read(path, core=0, cores=CORES):
    import h5py

    with h5py.File(path) as file:
        for _ in _slices(file["data"], core, cores):
            pass


def h5py_finite(path, core):
    import h5py
    import numpy as np

    with h5py.File(path) as file:
        assert all(np.isfinite(rows).all() for rows in _slices(file["data"], core, CORES))


def npy_finite(path, core):
    import numpy as np

    assert all(np.isfinite(rows).all() for rows in _slices(np.load(path, mmap_mode="r"), core, CORES))


def h5py_fancy(path, core):
    """Each core fills a shard by sorted fancy indexing, 64 MB at a time."""
    import h5py
    import numpy as np

    os.makedirs("out", exist_ok=True)
    with h5py.File(path) as source, h5py.File(f"out/{core}.h5", "w") as shard:
        data = source["data"]
        order = np.array_split(np.random.default_rng(0).permutation(len(data)), CORES)[core]
        copy = shard.create_dataset("data", (len(order), *data.shape[1:]), data.dtype)
        step = 2 * SLICE_BYTES // data[:1].nbytes
        for first in range(0, len(order), step):
            wanted, places = np.unique(order[first : first + step], return_inverse=True)
            copy[first : first + step] = data[wanted][places]
        shard["label"] = source["label"][:][order]


def h5py_buckets(path, core):
    """Scatter rows to random buckets on disk, then shuffle each in memory.

    Each core keeps to its own share of the rows, so this mixes less than an exact shuffle.
    """
    import h5py
    import numpy as np

    os.makedirs("out", exist_ok=True)
    random = np.random.default_rng(core)
    with h5py.File(path) as source:
        data, labels = source["data"], source["label"][:]
        kind = np.dtype([("row", data.dtype, data.shape[1:]), ("label", labels.dtype)])
        buckets = [f"out/bucket-{core}-{n}" for n in range(2 * data.nbytes // BUFFER_BYTES + 1)]
        step = max(SLICE_BYTES // kind.itemsize // 16, 1) * 16
        for first in range(core * step, len(data), CORES * step):
            both = np.empty(len(labels[first : first + step]), kind)
            both["row"], both["label"] = data[first : first + step], labels[first : first + step]
            choice = random.integers(len(buckets), size=len(both))
            for number, bucket in enumerate(buckets):
                with open(bucket, "ab") as file:
                    both[choice == number].tofile(file)
        for bucket in buckets:
            both = np.fromfile(bucket, kind)
            os.unlink(bucket)
            order = random.permutation(len(both))
            with h5py.File(bucket + ".h5", "w") as shard:
                shard.create_dataset(
                    "data", data=both["row"][order], chunks=data.chunks, compression=data.compression
                )
                shard["label"] = both["label"][order]


def lmdb_copy(path):
    import lmdb

    with (
        lmdb.open(path, readonly=True, lock=False) as source,
        lmdb.open("out", map_size=1 << 40, sync=False) as copy,
        source.begin() as reading,
    ):
        writing = copy.begin(write=True)
        for index, (key, value) in enumerate(reading.cursor(), 1):
            writing.put(key, value, append=True)
            if index % 1000 == 0:
                writing.commit()
                writing = copy.begin(write=True)
        writing.commit()


if __name__ == "__main__":
    name, path = sys.argv[1:]
    if name == "lmdb_copy":
        lmdb_copy(path)
    elif name == "h5py_read_alone":
        h5py_read(path, cores=1)
    else:
        on_every_core(globals()[name], path)
