"""Tar archives, made and read with tarfile."""

import io
import tarfile

import numpy as np

from tests.builders import samples


def archive(members, mode="w", layout=tarfile.PAX_FORMAT):
    """Each member is a name and its bytes, or a TarInfo."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode, format=layout) as tar:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                tar.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                # A fraction costs an extended header, as it does in webdataset's own shards.
                info.size, info.mtime = len(member[1]), 1.5
                tar.addfile(info, io.BytesIO(member[1]))
    return packed.getvalue()


def entry(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def labelled(records=6):
    records = samples(records) if isinstance(records, int) else records
    return [
        member
        for index, (image, label) in enumerate(records)
        for member in ((f"{index:03}.jpg", image), (f"{index:03}.cls", b"%d" % label))
    ]


def members_of(path):
    with tarfile.open(path) as tar:
        return [(info.name, tar.extractfile(info).read()) for info in tar if info.isreg()]


def places(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {info.name: info for info in tar}


def npy(array):
    saved = io.BytesIO()
    np.save(saved, array)
    return saved.getvalue()
