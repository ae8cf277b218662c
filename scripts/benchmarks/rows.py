"""What is measured, beside what, and the ratio that it should reach."""

from benchmarks import inputs
from benchmarks.measure import Peer
from benchmarks.peers import CORES

GB = 10**9
ROW_64K, ROW_3K = (1, 128, 128), (3, 16, 16)
ANY_SIZE = "--max-elems 1e12"
MODERN = [
    ("tar", "a.tar", inputs.write_tar, "`tarfile`", "tar"),
    ("TFRecord", "a.tfrecord", inputs.write_tfrecord, "CRC", "tfrecord"),
    ("Parquet", "a.parquet", inputs.write_parquet, "pyarrow", "parquet"),
    ("zip", "a.zip", inputs.write_zip, "`zipfile`", "zip_archive"),
]


def script(title, name, path, target=None, then=""):
    return Peer(title, f"python -m benchmarks.peers {name} {path}{then}", target)


def tool(command, folder, target):
    return Peer(
        f"`{command}`", f"find {folder} -type f -print0 | xargs -0 -P {CORES} -n 500 {command}", target
    )


def scan(path):
    return f"dsguard scan {path} --no-cache"


def shuffle(path, more=""):
    return f"dsguard shard {path} -o out --shuffle --no-cache {more}"


def copying(path, target=1 / 1.5):
    return Peer("`cp`, `sync`", f"cp -r --reflink=never {path} out && sync", target)


def start(bench):
    inputs.image_folder(bench.folder / "photos", bench.photos, 100)
    imports = 'python -c "import numpy, h5py, cv2"'
    title = "importing numpy, h5py, cv2"
    bench.compare("`dsguard --help`", "dsguard --help", Peer(title, imports, 1), runs=15)
    bench.compare("scan 100 photos", scan("photos"), Peer(title, imports, 1 / 2.5), runs=15)
    from_python = """python -c "import dsguard; dsguard.check('photos', no_cache=True)" """
    bench.compare("the same from Python", from_python, Peer(title, imports, 1 / 2.5), runs=15)


def jpeg(bench):
    count = bench.scaled(50_000)
    inputs.image_folder(bench.folder / "photos", bench.photos, count)
    bench.compare(
        f"scan {count:,} JPEG photos in folders",
        scan("photos"),
        tool("jpeginfo -c", "photos", 2),
        script("`cv2.imread` pool", "opencv", "photos", 3.5),
        script("Pillow `load()` pool", "pillow", "photos", 3.5),
    )
    core = [
        ("RecordIO", "a.rec", inputs.write_recordio),
        ("LMDB", "a.lmdb", inputs.write_lmdb),
        ("HDF5", "a.h5", inputs.write_hdf5),
    ]
    for title, name, write in core:
        write(bench.folder / name, inputs.folder_records(bench.folder / "photos"))
        bench.compare(f"the same in {title}", scan(name), Peer("the folder scan", scan("photos"), 1))
        bench.remove(name)


def modern(bench):
    count = bench.scaled(20_000)
    inputs.image_folder(bench.folder / "photos", bench.photos, count)
    for title, name, write, library, peer in MODERN:
        write(bench.folder / name, inputs.folder_records(bench.folder / "photos"))
        folder = Peer("the folder scan", scan("photos"), 1 / 1.2)
        decoding = script(f"{library} and OpenCV pool", peer, name, 3)
        bench.compare(f"scan {count:,} photos in {title}", scan(name), folder, decoding)
        bench.compare("shuffle them", shuffle(name), copying(name, None))
        bench.remove(name)
    bench.compare("shuffle the folder", shuffle("photos"), copying("photos", None))
    bench.compare("shuffle it into a tar", shuffle("photos", "--to webdataset"), copying("photos", None))
    inputs.float_npy(bench.folder / "a.npy", bench.scaled(2 * GB) // 65536, ROW_64K)
    bench.compare(
        f"scan {2 * bench.scale:g} GB of .npy",
        scan("a.npy"),
        script("`np.isfinite` pool", "npy_finite", "a.npy"),
    )
    bench.compare("shuffle it", shuffle("a.npy"), copying("a.npy", None))


def png(bench):
    count = bench.scaled(10_000)
    inputs.image_folder(bench.folder / "photos", bench.photos, count, inputs.png, ".png")
    peers = tool("pngcheck -q", "photos", 1.7), script("Pillow `load()` pool", "pillow", "photos", 3)
    bench.compare(f"scan {count:,} PNG photos", scan("photos"), *peers)


def tiny(bench):
    count = bench.scaled(1_000_000)
    inputs.write_recordio(bench.folder / "a.rec", inputs.tiny_records(bench.photos, count))
    peer = script("read and decode pool", "recordio", "a.rec", 2)
    bench.compare(f"scan {count:,} 32x32 JPEGs in RecordIO", scan("a.rec"), peer)
    bench.compare("shuffle them", shuffle("a.rec"), copying("a.rec", None))
    for title, name, write, library, peer in MODERN[:2]:
        write(bench.folder / name, inputs.tiny_records(bench.photos, count // 5))
        decoding = script(f"{library} and OpenCV pool", peer, name)
        bench.compare(f"scan {count // 5:,} of them in {title}", scan(name), decoding)
        bench.compare("shuffle them", shuffle(name), copying(name, None))
    records = ((inputs.tile(bench.photos, seed).tobytes(), seed * 7919 % 10) for seed in range(count))
    inputs.write_lmdb(bench.folder / "a.lmdb", records, inputs.raw_datum)
    peer = script("read and parse pool", "raw_datums", "a.lmdb", 2)
    bench.compare(f"scan {count:,} raw Datums in LMDB", scan("a.lmdb"), peer)


def gzip(bench):
    inputs.gzip_hdf5(bench.folder / "a.h5", bench.photos, bench.scaled(4 * GB) // (3 * inputs.GZIP_SIDE**2))
    peers = (
        script("h5py, one process", "h5py_read_alone", "a.h5", 3),
        script("h5py pool", "h5py_read", "a.h5", 1.5),
    )
    bench.compare(f"scan {4 * bench.scale:g} GB of gzip HDF5", scan(f"a.h5 {ANY_SIZE}"), *peers)
    buckets = script("h5py pool, two passes", "h5py_buckets", "a.h5", 2, " && sync")
    bench.compare("shuffle it", shuffle("a.h5"), buckets, runs=1)


def plain(bench):
    size = f"{8 * bench.scale:g} GB"
    inputs.float_hdf5(bench.folder / "a.h5", bench.scaled(8 * GB) // 65536, ROW_64K)
    peer = script("h5py and `np.isfinite` pool", "h5py_finite", "a.h5", 1 / 1.5)
    bench.compare(f"scan {size} of float HDF5", scan("a.h5"), peer)
    bench.compare("shuffle it (64 kB rows)", shuffle("a.h5"), copying("a.h5"))
    inputs.float_hdf5(bench.folder / "a.h5", bench.scaled(8 * GB) // 3072, ROW_3K)
    fancy = script("h5py pool, fancy indexing", "h5py_fancy", "a.h5", 2, " && sync")
    buckets = script("h5py pool, two passes", "h5py_buckets", "a.h5", 2, " && sync")
    bench.compare(f"shuffle {size} of HDF5 (3 kB rows)", shuffle("a.h5"), copying("a.h5"), fancy, buckets)


def records(bench):
    """Sharding decodes nothing, so a few photos that are made distinct by a trailer will do."""
    photos = [inputs.jpeg(bench.photos, seed) for seed in range(200)]
    count = bench.scaled(8 * GB) * len(photos) // sum(map(len, photos))
    size = f"{8 * bench.scale:g} GB"

    def pairs():
        return ((photos[index % len(photos)] + b"%d" % index, index % 100) for index in range(count))

    inputs.write_recordio(bench.folder / "a.rec", pairs())
    bench.compare(f"shuffle {size} of RecordIO", shuffle("a.rec"), copying("a.rec"))
    bench.remove("a.rec")
    inputs.write_lmdb(bench.folder / "a.lmdb", pairs())
    peer = script("py-lmdb copy, unshuffled", "lmdb_copy", "a.lmdb", 1, " && sync")
    bench.compare(f"shuffle {size} of LMDB", shuffle("a.lmdb"), peer)


def memory(bench):
    """Plain rows are picked if the page cache can hold them. Compressed ones always go through buckets."""
    work = f"shuffle {12 * bench.scale:g} GB of 1 kB rows, `--buffer 256MB`"
    counts = {"large.h5": bench.scaled(12_000_000), "small.h5": bench.scaled(1_200_000)}
    tenth = Peer("the same for a tenth of it", shuffle("small.h5", "--buffer 256MB"), 1 / 12)
    for name, count in counts.items():
        inputs.float_hdf5(bench.folder / name, count, (250,))
    bench.compare(work, shuffle("large.h5", "--buffer 256MB"), tenth)
    bench.compare(
        "scan it", scan(f"large.h5 {ANY_SIZE}"), Peer(tenth.title, scan("small.h5"), 1 / 12), runs=1
    )
    for name, count in counts.items():
        inputs.gzip_float_hdf5(bench.folder / name, count, 250)
    bench.compare("shuffle the same in gzip chunks", shuffle("large.h5", "--buffer 256MB"), tenth, runs=1)


def recheck(bench):
    count = bench.scaled(200_000)
    inputs.image_folder(bench.folder / "many", bench.photos, count, inputs.tiny_jpeg)
    inputs.image_folder(bench.folder / "one", bench.photos, 1, inputs.tiny_jpeg)
    stat = "find many -type f -size -1 -newer one"
    allowed = Peer("`find` three times, and a start-up", f"{stat}; {stat}; {stat}; dsguard scan one", 1)
    bench.compare(f"re-check {count:,} images", "dsguard scan many", allowed, runs=7, reads=False)
    inputs.float_hdf5(bench.folder / "a.h5", bench.scaled(20 * GB) // 65536, ROW_64K)
    start_up = Peer("a re-check of one image", "dsguard scan one")
    work = f"re-check {20 * bench.scale:g} GB of HDF5"
    bench.compare(work, f"dsguard scan a.h5 {ANY_SIZE}", start_up, runs=7, reads=False)


GROUPS = {
    group.__name__: group for group in (start, jpeg, png, tiny, gzip, plain, records, modern, memory, recheck)
}
