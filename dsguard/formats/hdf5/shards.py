"""The life of one shard file."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import h5py

from dsguard.errors import StorageError
from dsguard.formats.hdf5.opening import reason
from dsguard.formats.hdf5.sinks import Design, Sink
from dsguard.storage.base import failing_as_storage


@contextmanager
def new_file(
    path: str,
    threads: int,
    user_block: bytes = b"",
    *,
    large_attributes: bool = False,
    tracks_order: bool = False,
) -> Iterator[tuple[Any, Callable[[Design], Sink]]]:
    """An h5py file that HDF5 1.10 can open, and the way to add arrays to it."""
    versions = ("v108" if large_attributes else "earliest", "v110")
    options = {"userblock_size": len(user_block), "track_order": tracks_order, "locking": False}
    try:
        with (
            failing_as_storage(path),
            h5py.File(path, "x", libver=versions, **options) as root,
            open(path, "r+b", buffering=0) as raw,
            ThreadPoolExecutor(threads) as pool,
        ):
            raw.write(user_block)
            yield root, partial(Sink, root, descriptor=raw.fileno(), pool=pool)
    except RuntimeError as error:
        # This is how h5py reports a write that fails while it closes the file.
        raise StorageError(f"{path}: {reason(error)}") from error
