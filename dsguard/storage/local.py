"""A POSIX file system."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat

import numpy as np

from dsguard import pulse
from dsguard.errors import StorageError
from dsguard.model.columns import MISSING, Blobs, Bytes, Indices
from dsguard.model.parts import SPAN_BYTES
from dsguard.storage import mapping, readahead
from dsguard.storage.base import (
    File,
    Kind,
    Listing,
    Loaded,
    Stamp,
    Store,
    failing_as_storage,
    storage_error,
)
from dsguard.storage.disk import sync

# Loose files are handed on in lots that stay in the processor's cache.
LOT_BYTES = SPAN_BYTES // 8
MAX_LOOSE_BYTES = 1 << 30
MAX_ALIASES = 64
SECOND = 1_000_000_000


class LocalFile(File):
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            # Without O_NONBLOCK, opening a FIFO waits for a writer.
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, ValueError) as error:
            raise storage_error(path, error) from error
        status = os.fstat(self._descriptor)
        self.size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            self.close()
            raise StorageError(f"{path}: not a regular file")

    def _read_into(self, offset: int, target: memoryview) -> None:
        while target:
            try:
                got = os.preadv(self._descriptor, [target], offset)
            except OSError as error:
                raise storage_error(self.path, error) from error
            if not got:
                raise StorageError(f"{self.path}: shrank while it was read")
            offset, target = offset + got, target[got:]
        pulse.beat()

    def _range(self, offset: int, size: int) -> Bytes:
        pages = mapping.mapped(self._descriptor, offset, size)
        return super()._range(offset, size) if pages is None else pages

    def _ranges(self, offsets: Indices, sizes: Indices) -> Blobs:
        whole = mapping.whole(self.path, self._descriptor, self.size)
        return super()._ranges(offsets, sizes) if whole is None else Blobs(whole, offsets, sizes).copy()

    def _read_many(self, offsets: list[int], targets: Blobs) -> None:
        sizes = targets.sizes.tolist()

        def request(read: int) -> None:
            readahead.request_range(self._descriptor, offsets[read], sizes[read])

        # A shuffle comes here once per record, so the loop over a run is left to `map`.
        with failing_as_storage(self.path):
            for run in readahead.runs(len(offsets), request):
                got = map(os.preadv, repeat(self._descriptor), zip(targets[run]), offsets[run])
                if sum(got) < sum(sizes[run]):
                    super()._read_many(offsets[run], targets[run])
                pulse.beat()

    def close(self) -> None:
        os.close(self._descriptor)


class LocalStore(Store):
    def open(self, path: str) -> File:
        return LocalFile(path)

    def read_files(self, paths: Sequence[str], head: int | None = None) -> Iterator[Loaded]:
        lot = _Lot()
        runs = readahead.runs(len(paths), lambda read: readahead.request_file(paths[read], head or 0))
        for path in (path for run in runs for path in paths[run]):
            lot.add(path, head)
            if lot.used >= LOT_BYTES:
                yield lot.loaded()
                lot = _Lot()
        if lot.sizes:
            yield lot.loaded()

    def kind(self, path: str) -> Kind | None:
        with failing_as_storage(path), suppress(FileNotFoundError, NotADirectoryError, ValueError):
            mode = os.stat(path).st_mode
            return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "special"
        return None

    def stamps(self, paths: Sequence[str]) -> list[Stamp | None]:
        return [_stamp(path) for path in paths]

    def walk(self, folder: str) -> Listing:
        listing = Listing()
        visits = Counter[tuple[int, int]]()
        # Each folder comes with the folders above it: a link to one of those is a loop.
        pending = [("", frozenset(map(_identity, _parents(folder))))]
        while pending:
            relative, above = pending.pop()
            path = os.path.join(folder, relative)
            try:
                identity = _identity(path)
                if identity in above:
                    continue
                visits[identity] += 1
                if visits[identity] > MAX_ALIASES:
                    raise OSError(f"links lead to this folder by more than {MAX_ALIASES} routes")
                inner = above | {identity}
                pending += [(name, inner) for name in _list_folder(path, relative, listing)]
            except OSError as error:
                listing.failures[relative] = error.strerror or str(error)
            if relative:
                listing.folders.append(relative)
        return listing

    def subfolders(self, folder: str) -> list[str]:
        with failing_as_storage(folder), os.scandir(folder or ".") as entries:
            return sorted(
                e.name for e in entries if not e.is_file(follow_symlinks=False) and os.path.isdir(e)
            )

    def absolute(self, path: str) -> str:
        return os.path.abspath(path)

    def write(self, path: str, data: bytes) -> None:
        folder = os.path.dirname(path) or "."
        unfinished = f"{path}.unfinished"
        with failing_as_storage(path):
            os.makedirs(folder, exist_ok=True)
            with open(unfinished, "wb") as file:
                file.write(data)
            sync(unfinished)
            os.replace(unfinished, path)
            sync(folder)

    def create(self, path: str, data: bytes) -> bool:
        with failing_as_storage(path), suppress(FileExistsError), open(path, "xb") as file:
            file.write(data)
            return True
        return False

    @contextmanager
    def staging(self, folder: str, scratch: str) -> Iterator[str]:
        stage = os.path.join(scratch, os.urandom(8).hex())
        try:
            with failing_as_storage(folder):
                os.makedirs(stage)
                yield stage
                os.makedirs(folder, exist_ok=True)
                for name in os.listdir(stage):
                    self.remove(os.path.join(folder, name))
                    os.rename(os.path.join(stage, name), os.path.join(folder, name))
                sync(folder)
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def remove(self, path: str) -> None:
        with failing_as_storage(path), suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.unlink(path)


class _Lot:
    """Loose files, read straight into one buffer."""

    def __init__(self) -> None:
        self.buffer = np.empty(2 * LOT_BYTES, np.uint8)
        self.used = 0
        self.taken: list[int] = []
        self.sizes: list[int] = []
        self.errors: dict[int, StorageError] = {}

    def add(self, path: str, head: int | None) -> None:
        try:
            with LocalFile(path) as file:
                size, taken = file.size, min(file.size, head or file.size)
                if taken > MAX_LOOSE_BYTES:
                    raise StorageError(f"{path}: larger than 1 GiB, the limit for one record")
                if self.used + taken > len(self.buffer):
                    self.buffer = np.concatenate([self.buffer[: self.used], np.empty(taken, np.uint8)])
                file._read_into(0, self.buffer.data[self.used : self.used + taken])
            self.used += taken
        except StorageError as error:
            self.errors[len(self.sizes)] = error
            size, taken = 0, MISSING
        self.sizes.append(size)
        self.taken.append(taken)

    def loaded(self) -> Loaded:
        blobs = Blobs.end_to_end(self.buffer[: self.used], np.array(self.taken))
        return Loaded(blobs, np.array(self.sizes), self.errors)


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    changed = status.st_ctime_ns
    # Timestamps advance with the kernel's tick, or by up to two seconds on older file systems.
    granularity = SECOND // 50 if changed % SECOND else 2 * SECOND
    return Stamp(status.st_size, f"{status.st_mtime_ns}-{changed}-{status.st_ino}", changed + granularity)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _parents(folder: str) -> Iterator[str]:
    path = os.path.realpath(folder)
    while path != (path := os.path.dirname(path)):
        yield path


def _list_folder(path: str, relative: str, listing: Listing) -> list[str]:
    """Add a folder's files to the listing, and return its subfolders."""
    prefix = relative and relative + "/"
    folders = []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                listing.files.append(prefix + entry.name)
            elif os.path.isdir(entry):
                folders.append(prefix + entry.name)
            elif os.path.isfile(entry) or not os.path.exists(entry):
                # A broken link stays in, because a loader lists it too.
                listing.files.append(prefix + entry.name)
            else:
                listing.specials.append(prefix + entry.name)
    return sorted(folders, reverse=True)
