"""Where each record of a shard came from. The file is an .npz, so that NumPy alone can read it."""

import os
from bisect import bisect_right
from dataclasses import dataclass
from io import BytesIO
from itertools import accumulate
from zipfile import BadZipFile

import numpy as np

from dsguard import manifest, storage
from dsguard.errors import MissingFileError, RefusedError, UsageError
from dsguard.model.columns import MISSING, Array, Blobs, Indices
from dsguard.scanning.paths import normalise


@dataclass(frozen=True)
class Origin:
    file: str
    # In that file, and in the whole of its split.
    position: int
    record: int
    key: str | None


def encode(records: Array, keys: Blobs | None) -> bytes:
    file = BytesIO()
    sizes = keys.sizes.astype("<i4") if keys else np.broadcast_to(np.int32(MISSING), len(records))
    np.savez(file, records=records, key_sizes=sizes, key_bytes=(keys or Blobs.absent(0)).copy().buffer)
    return file.getvalue()


def read(path: str) -> tuple[Indices, Blobs]:
    try:
        with np.load(BytesIO(storage.read_bytes(path)), allow_pickle=False) as arrays:
            return arrays["records"].astype(np.int64), Blobs.end_to_end(
                arrays["key_bytes"], arrays["key_sizes"].astype(np.int64)
            )
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise RefusedError(f"{path} is damaged: {error}") from error


def origin_of(shard_path: str, position: int) -> Origin:
    shard_path = storage.store(shard_path).absolute(normalise(shard_path))
    # A split's shards lie one folder below the manifest.
    for folder in os.path.dirname(shard_path), os.path.dirname(os.path.dirname(shard_path)):
        try:
            loaded = manifest.load(folder)
        except MissingFileError:
            continue
        except RefusedError as error:
            raise RefusedError(f"{os.path.join(folder, manifest.NAME)} {error}") from None
        for shard in loaded.shards:
            if os.path.join(folder, shard.path) == shard_path:
                if not 0 <= position < shard.records:
                    raise UsageError(f"{shard_path} has the records 0 to {shard.records - 1}, not {position}")
                records, keys = read(os.path.join(folder, shard.origins))
                files = [file for file in loaded.source["files"] if file["split"] == shard.split]
                firsts = [0, *accumulate(file["records"] for file in files)]
                record = int(records[position])
                index = bisect_right(firsts, record) - 1
                return Origin(
                    files[index]["path"], record - firsts[index], record, keys.text(position) or None
                )
    raise UsageError(f"{shard_path} is not a shard that a {manifest.NAME} beside it names")
