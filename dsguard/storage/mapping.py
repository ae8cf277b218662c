"""Large ranges of a file, mapped instead of copied."""

import mmap
import sys
from weakref import WeakSet

import numpy as np

from dsguard import pulse
from dsguard.model.columns import Bytes

# A smaller copy stays in the processor's cache, and costs no more than a mapping.
LEAST_BYTES = 2 << 20
# Each holds a file descriptor.
MOST_OPEN = 64
# Linux 5.14 and later. It reads the pages now, and fails where touching them would be a bus error.
MADV_POPULATE_READ = 22

_open: WeakSet[mmap.mmap] = WeakSet()


def mapped(descriptor: int, offset: int, size: int) -> Bytes | None:
    """None where an ordinary read has to serve, which also reports any failure.

    A file that shrinks afterwards is still a bus error, so only workers map.
    """
    if size < LEAST_BYTES or len(_open) >= MOST_OPEN or sys.platform != "linux" or not pulse.is_watched():
        return None
    lead = offset % mmap.ALLOCATIONGRANULARITY
    try:
        pages = mmap.mmap(descriptor, lead + size, access=mmap.ACCESS_COPY, offset=offset - lead)
        pages.madvise(MADV_POPULATE_READ)
    except (OSError, ValueError):
        return None
    _open.add(pages)
    pulse.beat()
    return np.frombuffer(pages, np.uint8, offset=lead)
