"""What every kind of storage offers."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal, NamedTuple, Self

import numpy as np

from dsguard.errors import DsguardError, MissingFileError, StorageError
from dsguard.model.columns import Blobs, Bytes, Indices

type Kind = Literal["file", "folder", "special"]


class Stamp(NamedTuple):
    """Differs whenever a file's content may differ."""

    size: int
    version: str
    # From this time on (ns), a write cannot leave the stamp as it is.
    settled: int = 0


@dataclass
class Listing:
    """Everything under a folder, as relative paths."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    # FIFOs, devices and sockets, which are never opened.
    specials: list[str] = field(default_factory=list)
    # Folders that could not be listed, with the reason.
    failures: dict[str, str] = field(default_factory=dict)


class File(ABC):
    """An open file, read by position."""

    path: str
    size: int

    @abstractmethod
    def _read_into(self, offset: int, target: memoryview) -> None:
        """Fill the target from a range that lay within the file when it was opened."""

    def _range(self, offset: int, size: int) -> Bytes:
        buffer = np.empty(size, np.uint8)
        self._read_into(offset, buffer.data)
        return buffer

    def _ranges(self, offsets: Indices, sizes: Indices) -> Blobs:
        blobs = Blobs.end_to_end(np.empty(sizes.sum(), np.uint8), sizes)
        wanted = np.flatnonzero(sizes)
        wanted = wanted[np.argsort(offsets[wanted])]
        self._read_many(offsets[wanted].tolist(), blobs[wanted])
        return blobs

    def _read_many(self, offsets: list[int], targets: Blobs) -> None:
        for offset, target in zip(offsets, targets, strict=True):
            self._read_into(offset, target)

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def array(self, offset: int, size: int) -> Bytes:
        """Bytes from an offset; fewer than `size` only where the file ends."""
        size = min(size, self.size - offset)
        return self._range(int(offset), int(size)) if size > 0 else np.empty(0, np.uint8)

    def read(self, offset: int, size: int) -> bytes:
        return self.array(offset, size).tobytes()

    def gather(self, offsets: Indices, sizes: Indices) -> Blobs:
        """Many ranges, end to end in the order given. Each is cut short where the file ends."""
        sizes = np.maximum(np.minimum(sizes, self.size - offsets), 0)
        wanted = np.flatnonzero(sizes)
        if len(wanted) == 1:
            return Blobs.end_to_end(self.array(offsets[wanted[0]], sizes[wanted[0]]), sizes)
        return self._ranges(offsets, sizes)

    def stream(self, buffer_size: int = 1 << 20) -> BinaryIO:
        """A seekable file object, for libraries that want one. It lives as long as this file is open."""
        return io.BufferedReader(_Cursor(self), buffer_size)


class _Cursor(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")[: max(self._file.size - self._position, 0)]
        if target:
            self._file._read_into(self._position, target)
        self._position += len(target)
        return len(target)


class Store(ABC):
    @abstractmethod
    def open(self, path: str) -> File: ...

    @abstractmethod
    def read_files(self, paths: Sequence[str], head: int | None = None) -> Iterator[Loaded]:
        """Whole files in order, or the first `head` bytes of each, in lots of about SPAN_BYTES."""

    @abstractmethod
    def kind(self, path: str) -> Kind | None:
        """What is at a path, following links; None if nothing is."""

    @abstractmethod
    def stamps(self, paths: Sequence[str]) -> list[Stamp | None]:
        """None for a file that is missing or has no dependable stamp."""

    @abstractmethod
    def walk(self, folder: str) -> Listing: ...

    @abstractmethod
    def subfolders(self, folder: str) -> list[str]:
        """The names of the folders directly in a folder, sorted."""

    @abstractmethod
    def absolute(self, path: str) -> str: ...

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Write a small file so that it appears whole or not at all, and survives a power cut."""

    @abstractmethod
    def create(self, path: str, data: bytes) -> bool:
        """Write a small file unless it exists, and say whether this call made it."""

    @abstractmethod
    def staging(self, folder: str, scratch: str) -> AbstractContextManager[str]:
        """An empty local folder, whose entries move into `folder` if the block succeeds.

        `scratch` is a place in this store for what a killed process leaves behind.
        """

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""


@dataclass(frozen=True)
class Loaded:
    """Files that were read together. One that failed is absent from `blobs` and has an entry in `errors`."""

    blobs: Blobs
    # Of the whole files, even where only their heads were read.
    sizes: Indices
    errors: dict[int, StorageError]


def storage_error(path: str, error: Exception) -> StorageError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return MissingFileError(f"{path}: no such file")
    return StorageError(f"{path}: {getattr(error, 'strerror', None) or error}")


@contextmanager
def failing_as_storage(path: str, caught: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except DsguardError:
        raise
    except caught as error:
        raise storage_error(path, error) from error
