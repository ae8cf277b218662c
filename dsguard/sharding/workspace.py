"""Where shards wait until all of them are proved, and how they then appear all at once.

On a file system they wait in a folder beside the output, and one rename publishes them. An object
store has no rename, so they go straight to their places, and the manifest marks them as complete.
"""

import fcntl
import json
import os
import shutil
import socket
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Self

from xxhash import xxh3_64_hexdigest

from dsguard import manifest, storage, text
from dsguard.errors import MissingFileError, RefusedError, UnfinishedError, UsageError
from dsguard.scanning.paths import UNFINISHED
from dsguard.storage.base import failing_as_storage
from dsguard.storage.disk import sync


class Workspace(ABC):
    """Entering it locks the output against other runs."""

    # The journal and the lock.
    work: str
    # Where the shards are written.
    folder: str
    # For buckets and half-written shards, which no later run needs.
    scratch: str

    def __init__(self, output: str) -> None:
        self.output = output
        self._store = storage.store(output)

    @abstractmethod
    def is_taken(self) -> bool:
        """Whether the output holds anything but our unfinished work."""

    @abstractmethod
    def _lock(self) -> None: ...

    @abstractmethod
    def _unlock(self) -> None: ...

    @abstractmethod
    def _reveal(self) -> None: ...

    @abstractmethod
    def _discard_shards(self) -> None: ...

    def claim(self, prefixes: list[str]) -> None:  # noqa: B027
        """Say how the names of this run's files begin, before any of them is written."""

    def __enter__(self) -> Self:
        self._lock()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            with suppress(UnfinishedError):
                storage.store(self.scratch).remove(self.scratch)
                # Finished shards are kept only where running the same command again could help.
                if kind is None or issubclass(kind, RefusedError | UsageError) or not self._journal():
                    if not storage.exists(os.path.join(self.output, manifest.NAME)):
                        self._discard_shards()
                    self._store.remove(self.work)
        finally:
            self._unlock()

    def begin(self, job: str) -> dict[str, dict[str, str]]:
        """The checksums of each shard that an earlier run of this same job finished."""
        storage.store(self.scratch).remove(self.scratch)
        marker = os.path.join(self.work, "job")
        if not storage.exists(marker) or storage.read_bytes(marker) != job.encode():
            self.forget()
            self._store.write(marker, job.encode())
        finished: dict[str, dict[str, str]] = {}
        for name in self._journal():
            with suppress(ValueError):
                finished |= json.loads(storage.read_bytes(os.path.join(self.work, "done", name)))
        return finished

    def forget(self) -> None:
        self._store.remove(os.path.join(self.work, "done"))
        self._discard_shards()

    def _journal(self) -> list[str]:
        done = os.path.join(self.work, "done")
        return (
            [name for name in self._store.walk(done).files if name.endswith(".json")]
            if storage.exists(done)
            else []
        )

    def finish_shard(self, path: str, checksums: dict[str, str]) -> None:
        self._store.write(self._entry(path, "json"), json.dumps({path: checksums}).encode())

    def sample_path(self, path: str) -> str:
        return self._entry(path, "sample")

    def _entry(self, path: str, extension: str) -> str:
        return os.path.join(self.work, "done", f"{xxh3_64_hexdigest(os.fsencode(path))}.{extension}")

    def publish(self, listings: dict[str, bytes], encoded_manifest: bytes) -> None:
        for name, content in [*listings.items(), (manifest.NAME, encoded_manifest)]:
            self._store.write(os.path.join(self.folder, name), content)
        self._reveal()

    def require_space(self, needed: int) -> None:
        if storage.is_url(self.scratch):
            return
        place = os.path.dirname(self.scratch)
        with failing_as_storage(place):
            free = shutil.disk_usage(place).free
        if needed > free:
            raise UnfinishedError(
                f"{self.output}: about {text.size(needed)} are needed, scratch files included, and "
                f"{text.size(free)} are free. Make room, or choose another place with -o."
            )

    def _busy(self, detail: str = "") -> UnfinishedError:
        return UnfinishedError(f"another dsguard is writing {self.output}; wait for it to finish{detail}")


class _OnDisk(Workspace):
    def __init__(self, output: str) -> None:
        super().__init__(output)
        # A link to an empty folder stays a link, and the shards go where it points.
        self._place = os.path.realpath(output) if os.path.islink(output) else output
        self.work = f"{self._place}.{UNFINISHED}"
        self.folder = os.path.join(self.work, "output")
        self.scratch = os.path.join(self.work, "scratch")
        if os.path.ismount(self._place):
            raise UsageError(
                f"{output} is a mount point, which a rename cannot replace; use -o {output}/shards"
            )

    def is_taken(self) -> bool:
        with failing_as_storage(self.output):
            return os.path.exists(self._place) and (
                not os.path.isdir(self._place) or bool(os.listdir(self._place))
            )

    def _lock(self) -> None:
        path = os.path.join(self.work, "lock")
        with failing_as_storage(self.work):
            os.makedirs(self.work, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # A run that was just finishing may have removed the file that we opened.
                if not os.path.samestat(os.fstat(self._descriptor), os.stat(path)):
                    raise BlockingIOError
            except BlockingIOError, FileNotFoundError:
                self._unlock()
                raise self._busy() from None

    def _unlock(self) -> None:
        os.close(self._descriptor)

    def _reveal(self) -> None:
        with failing_as_storage(self.output):
            # This fails if anything but an empty folder is in the way.
            os.rename(self.folder, self._place)
            sync(os.path.dirname(self._place) or ".")

    def _discard_shards(self) -> None:
        self._store.remove(self.folder)


class _InBucket(Workspace):
    def __init__(self, output: str, *, one_machine: bool) -> None:
        super().__init__(output)
        self.work = os.path.join(output, UNFINISHED)
        self.folder = output
        local = os.path.join(
            tempfile.gettempdir(), f"dsguard-{os.getuid()}-{xxh3_64_hexdigest(output.encode())}"
        )
        self.scratch = local if one_machine else os.path.join(self.work, "scratch")
        self._owner = os.path.join(self.work, "lock")
        self._claim = os.path.join(self.work, "files")

    def is_taken(self) -> bool:
        if self._store.kind(self.output) != "folder":
            return storage.exists(self.output)
        names = self._store.walk(self.output).files
        ours = self._claimed()
        return manifest.NAME in names or any(not name.startswith((UNFINISHED + "/", *ours)) for name in names)

    def claim(self, prefixes: list[str]) -> None:
        self._store.write(self._claim, json.dumps(prefixes).encode())

    def _claimed(self) -> list[str]:
        try:
            return [str(prefix) for prefix in json.loads(storage.read_bytes(self._claim)) if prefix]
        except MissingFileError, ValueError:
            return []

    def _lock(self) -> None:
        host = socket.gethostname()
        with suppress(MissingFileError):
            other_host, _, process = storage.read_bytes(self._owner).decode(errors="replace").partition(" ")
            if other_host == host and process.isdigit() and not _is_running(int(process)):
                self._store.remove(self._owner)
        if not self._store.create(self._owner, f"{host} {os.getpid()}".encode()):
            raise self._busy(f", or delete {self._owner} if it has died")

    def _unlock(self) -> None:
        with suppress(UnfinishedError):
            self._store.remove(self._owner)

    def _reveal(self) -> None:
        pass

    def _discard_shards(self) -> None:
        ours = tuple(self._claimed())
        for name in self._store.walk(self.output).files if ours else []:
            if name.startswith(ours):
                self._store.remove(os.path.join(self.output, name))


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def workspace(output: str, *, one_machine: bool) -> Workspace:
    return _InBucket(output, one_machine=one_machine) if storage.is_url(output) else _OnDisk(output)
