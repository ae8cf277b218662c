"""Many ranges of a file, in as few reads as is worth it."""

import numpy as np

from dsguard.model.columns import Blobs, Indices
from dsguard.storage.base import File

# A call costs about as much as copying these bytes.
CALL_BYTES = 8 << 10


def read_ranges(file: File, offsets: Indices, sizes: Indices, spare: int = 0) -> Blobs:
    """Ranges that lie within a file, with one read for neighbours.

    Up to `spare` bytes between them may be read too. With none, the buffer holds just the ranges, in order.
    """
    wanted = np.flatnonzero(sizes)
    if spare:
        wanted = wanted[np.argsort(offsets[wanted], kind="stable")]
    starts = offsets[wanted]
    stops = starts + sizes[wanted]
    between = starts[1:] - stops[:-1]
    widest = spare if between.sum(where=between > 0) <= spare else min(spare // len(between), CALL_BYTES)
    opens = np.ones(len(wanted), bool)
    opens[1:] = (between < 0) | (between > widest)
    firsts, reads = starts[opens], np.cumsum(opens) - 1
    loaded = file.gather(firsts, stops[np.roll(opens, -1)] - firsts)
    placed = np.zeros(len(offsets), np.int64)
    placed[wanted] = (loaded.starts - firsts)[reads] + starts
    return Blobs(loaded.buffer, placed, sizes)
