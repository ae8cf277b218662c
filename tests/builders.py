"""Good data, made without dsguard, and ways to harm it."""

import io

import numpy as np
from PIL import Image


def pixels(seed, height=32, width=32, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8).squeeze()


def image(seed, encoding="JPEG", height=32, width=32, channels=3, **options):
    encoded = io.BytesIO()
    Image.fromarray(pixels(seed, height, width, channels)).save(encoded, encoding, **options)
    return encoded.getvalue()


def samples(count, classes=3, first_seed=0):
    """Distinct (JPEG, label) pairs with the classes in turn."""
    return [(image(first_seed + index), index % classes) for index in range(count)]


def cut(data):
    return data[: len(data) * 3 // 4]


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def snapshot(folder):
    """Every file under a folder with its bytes, to show that nothing changed."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def found(report, *severities):
    """A report's findings as (rule, record) pairs; errors and warnings unless told otherwise."""
    wanted = severities or ("error", "warning")
    return [(finding.rule, finding.record) for finding in report.findings if finding.severity in wanted]


def image_folder(folder, count=12, classes=("cat", "dog"), first_seed=0):
    for index in range(count):
        put(folder / classes[index % len(classes)] / f"{index:03}.jpg", image(first_seed + index))
    return folder


def numbered_hdf5(path, rows=100, shape=(4,), first=0, dtype="f4", **storage):
    """Rows that hold their own number, so that any mix-up shows. A label is that number modulo 5."""
    import h5py

    numbers = np.arange(first, first + rows)
    data = np.empty((rows, *shape), dtype)
    data.T[...] = numbers
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=data, **storage)
        file["label"] = numbers % 5
    return path


def row_numbers(paths):
    """The numbers in each shard of a `numbered_hdf5`, after checking that each row is whole and labelled."""
    import h5py

    shards = []
    for path in paths:
        with h5py.File(path) as file:
            data, labels = file["data"][:].reshape(len(file["data"]), -1), file["label"][:]
        assert (data == data[:, :1]).all()
        assert (data[:, 0] % 5 == labels).all()
        shards.append(data[:, 0].astype(int).tolist())
    return shards
