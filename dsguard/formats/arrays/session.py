"""What stays open while one span is read."""

import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from isal import isal_zlib

from dsguard import pulse, storage, text
from dsguard.errors import StorageError
from dsguard.storage.base import failing_as_storage

# Decoded data that has to be kept goes to a temporary file above this size.
HELD_BYTES = 64 << 20
PIECE_BYTES = 1 << 20


class Session(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._held: dict[Hashable, tuple[Hashable, Any, ExitStack]] = {}

    def hold[T](self, slot: Hashable, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        """Keep one thing open in a slot, until another key asks for that slot."""
        if slot not in self._held:
            self._held[slot] = (object(), None, self.enter_context(ExitStack()))
        held_key, value, stack = self._held[slot]
        if held_key != key:
            stack.close()
            self._held[slot] = (object(), None, stack)
            value = stack.enter_context(make())
            self._held[slot] = (key, value, stack)
        held: T = value
        return held

    def file(self, path: str) -> storage.File:
        return self.hold(("file", path), path, lambda: storage.open_file(path))


class Spill(storage.File):
    """Decoded bytes, written once from start to end and then read by position."""

    def __init__(self, expected: int) -> None:
        self.path = tempfile.gettempdir()
        self.size = 0
        with failing_as_storage(self.path):
            if expected > HELD_BYTES and 2 * expected > shutil.disk_usage(self.path).free:
                raise StorageError(
                    f"{self.path}: no room to unpack {text.size(expected)}; set TMPDIR to a larger disk"
                )
            self._file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
            if expected > HELD_BYTES:
                self._file.rollover()

    def append(self, data: bytes | bytearray | memoryview) -> None:
        with failing_as_storage(self.path):
            self.size += self._file.write(data)
        pulse.beat()

    def _read_into(self, offset: int, target: memoryview) -> None:
        with failing_as_storage(self.path):
            self._file.seek(offset)
            self._file.readinto(target)

    def close(self) -> None:
        with failing_as_storage(self.path):
            self._file.close()


def pieces(file: storage.File, offset: int, size: int) -> Iterator[memoryview]:
    step = 8 * PIECE_BYTES
    for start in range(offset, min(offset + size, file.size), step):
        yield file.array(start, min(step, offset + size - start)).data


def inflated(packed: Iterator[memoryview], *, wrapped: bool) -> Iterator[bytes]:
    """Inflate a stream of any size in small pieces. Raises ValueError if it is damaged or ends early."""
    inflater = isal_zlib.decompressobj(15 if wrapped else -15)
    try:
        for piece in packed:
            for start in range(0, len(piece), PIECE_BYTES // 4):
                data: bytes | memoryview = piece[start : start + PIECE_BYTES // 4]
                while not inflater.eof and (plain := inflater.decompress(data, PIECE_BYTES)):
                    yield plain
                    data = inflater.unconsumed_tail
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError("its compressed data is invalid") from error
    if not inflater.eof:
        raise ValueError("its compressed data ends early")
