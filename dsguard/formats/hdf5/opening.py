"""Open a file with h5py through dsguard's storage, even one that is cut off or was never closed."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py

from dsguard import storage
from dsguard.errors import StorageError
from dsguard.formats.hdf5.headers import Superblock, read_superblock

# h5py maps HDF5's errors to all of these.
FAILURES = (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError, IndexError)
LOCAL_READ_BYTES = 4 << 10
REMOTE_READ_BYTES = 256 << 10
LARGEST_FILE = 1 << 62


@dataclass(frozen=True)
class Opened:
    file: storage.File
    superblock: Superblock
    root: Any


class _View(io.RawIOBase):
    """A file of the size that its superblock promises, with zeros in place of what is missing.

    HDF5 cannot lock a Python object, and so does not look at the mark of a writer either.
    """

    def __init__(self, file: storage.File, size: int) -> None:
        self._stream: Any = file.stream(REMOTE_READ_BYTES if storage.is_url(file.path) else LOCAL_READ_BYTES)
        self._present, self._size, self._position = file.size, size, 0
        self.failure: StorageError | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        target, got = memoryview(buffer).cast("B"), 0
        try:
            if self._position < self._present:
                self._stream.seek(self._position)
                got = self._stream.readinto(target)
        except StorageError as error:
            self.failure = error
            raise
        target[got:] = bytes(len(target) - got)
        self._position += len(target)
        return len(target)


@contextmanager
def opened(path: str) -> Iterator[Opened]:
    """Raises one of FAILURES for damage. A failed read is a StorageError, whatever h5py made of it."""
    with storage.open_file(path) as file:
        superblock = read_superblock(file)
        if superblock is None:
            raise ValueError("it is not an HDF5 file")
        view = _View(file, min(max(superblock.end, file.size), LARGEST_FILE))
        try:
            with h5py.File(view, "r") as root:
                yield Opened(file, superblock, root)
        finally:
            if view.failure:
                raise view.failure


def reason(error: Exception) -> str:
    """The heart of one of HDF5's messages."""
    message = str(error.args[-1]) if error.args else type(error).__name__
    inner = re.search(r"\(([a-zA-Z].*)\)$", message, re.DOTALL)
    return inner[1] if inner else message


def decoded(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def encoded(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
