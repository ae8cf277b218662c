"""Move local files between the page cache and the disk.

A large output that stayed in the cache would push the source out of it, and its read-back would never
touch the disk. Pages that are given back at once are also the cheapest to fill again.
"""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice, product
from pathlib import Path

from dsguard import pulse
from dsguard.model.parts import SPAN_BYTES

FLUSH_SECONDS = 0.1
FILES_FLUSHED_EARLY = 16
FLUSHES_IN_FLIGHT = 16


def cache_bytes() -> int:
    """What the page cache can use: the memory that no program holds, within a container's or job's limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        limits += (
            int(kb) << 10 for kb in re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
        )
        for file in _limit_files(Path("/proc/self/cgroup").read_text()):
            with suppress(OSError, ValueError):
                limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(groups: str) -> Iterator[Path]:
    """Of this process's control group and those above it. Version 1 names the controller, and 2 does not."""
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", groups, re.MULTILINE):
        names = ["memory.limit_in_bytes"] if controller else ["memory.max", "memory.high"]
        for folder, name in product([group, *Path(group).parents], names):
            yield Path("/sys/fs/cgroup", controller, folder, name)


def load(path: str) -> None:
    """Bring a file into the page cache. Sending it nowhere reads ahead at full speed and copies nothing."""
    with suppress(OSError), open(path, "rb") as file, open(os.devnull, "wb") as nowhere:
        offset = 0
        while sent := os.sendfile(nowhere.fileno(), file.fileno(), offset, SPAN_BYTES):
            offset += sent
            pulse.beat()


def evict(path: str, stop: int = 0) -> None:
    """Drop a file from the page cache, up to `stop` if that is given. Only Linux can."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), _opened(path) as descriptor:
            os.posix_fadvise(descriptor, 0, stop, os.POSIX_FADV_DONTNEED)


def sync(path: str) -> None:
    """Put a file's data, or a folder's entries, on the disk."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)
    pulse.beat()


@contextmanager
def flushing(top: str) -> Iterator[None]:
    """Move a folder out of the cache onto the disk: large files while they are written, all at the end."""
    from concurrent.futures import ThreadPoolExecutor

    done = threading.Event()

    def keep_up() -> None:
        flushed: dict[str, int] = {}
        while not done.wait(FLUSH_SECONDS):
            for path in islice(_tree(top), FILES_FLUSHED_EARLY):
                with suppress(FileNotFoundError):
                    status = os.stat(path)
                    # A sync is a sign of life, so one without need would hide a writer that hangs.
                    if status.st_size > SPAN_BYTES and flushed.get(path) != status.st_mtime_ns:
                        flushed[path] = status.st_mtime_ns
                        _flush([path])

    with ThreadPoolExecutor(FLUSHES_IN_FLIGHT) as threads:
        early = threads.submit(keep_up)
        try:
            yield
        finally:
            done.set()
        # The kernel reports a failed write only once, so a failure of these counts too.
        early.result()
        # A task for each file would cost more than a small file's sync.
        paths = list(_tree(top))
        list(threads.map(_flush, (paths[first::FLUSHES_IN_FLIGHT] for first in range(FLUSHES_IN_FLIGHT))))


def _flush(paths: list[str]) -> None:
    for path in paths:
        sync(path)
        evict(path)


def _tree(top: str) -> Iterator[str]:
    for folder, _, names in os.walk(top):
        yield folder
        yield from (os.path.join(folder, name) for name in names)


@contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
