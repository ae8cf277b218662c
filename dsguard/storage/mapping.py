"""Files that are mapped instead of copied.

A file that shrinks under a mapping is a bus error, so only workers map. None means that an ordinary read
has to serve, which also reports any failure.
"""

import ctypes
import mmap
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from weakref import WeakSet

import numpy as np

from dsguard import pulse
from dsguard.model.columns import Bytes

# A smaller copy stays in the processor's cache, and costs no more than a mapping.
LEAST_BYTES = 2 << 20
# Each holds a file descriptor.
MOST_OPEN = 64
MADV_HUGEPAGE = 14
# Linux 5.14 and later. It reads the pages now, and fails where touching them would be a bus error.
MADV_POPULATE_READ = 22

_open: WeakSet[mmap.mmap] = WeakSet()
_kept: dict[str, Bytes | None] = {}


def mapped(descriptor: int, offset: int, size: int) -> Bytes | None:
    """A large range, which may be written to without effect on the file."""
    if size < LEAST_BYTES or len(_open) >= MOST_OPEN or not _may_map():
        return None
    lead = offset % mmap.ALLOCATIONGRANULARITY
    try:
        pages = mmap.mmap(descriptor, lead + size, access=mmap.ACCESS_COPY, offset=offset - lead)
    except OSError, ValueError:
        return None
    # What is not yet cached then comes in large requests.
    _advise(pages, MADV_HUGEPAGE)
    if not _advise(pages, MADV_POPULATE_READ):
        return None
    _open.add(pages)
    pulse.beat()
    return np.frombuffer(pages, np.uint8, offset=lead)


@contextmanager
def keeping(paths: Iterable[str]) -> Iterator[None]:
    """Meanwhile `whole` gives these files, so that picking from them takes no system call per record."""
    _kept.update(dict.fromkeys(islice(paths, MOST_OPEN if _may_map() else 0)))
    try:
        yield
    finally:
        _kept.clear()


def can_keep(files: int) -> bool:
    return sys.platform == "linux" and files <= MOST_OPEN


def whole(path: str, descriptor: int, size: int) -> Bytes | None:
    if path in _kept and _kept[path] is None:
        with suppress(OSError, ValueError):
            kept = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
            # Should a page have left the cache, read no more than that page.
            kept.madvise(mmap.MADV_RANDOM)
            _kept[path] = np.frombuffer(kept, np.uint8)
    pulse.beat()
    pages = _kept.get(path)
    return pages if pages is not None and len(pages) == size else None


def _advise(pages: mmap.mmap, advice: int) -> bool:
    """`pages.madvise` would hold the interpreter's lock while it waits for the disk."""
    return not _libc().madvise(np.frombuffer(pages, np.uint8).ctypes, ctypes.c_size_t(len(pages)), advice)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _may_map() -> bool:
    return sys.platform == "linux" and pulse.is_watched()
