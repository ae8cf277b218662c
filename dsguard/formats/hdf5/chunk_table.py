"""List an array's chunks, and work out from the list which rows are missing."""

from array import array
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from h5py import h5s

from dsguard import pulse
from dsguard.formats.arrays.model import CUT_OFF, NEVER_WRITTEN, PARTLY_WRITTEN, Fault, Gap, Shape, damage
from dsguard.formats.hdf5.chunks import grid_of
from dsguard.formats.hdf5.decoding import ENTRY
from dsguard.formats.hdf5.headers import Superblock
from dsguard.formats.hdf5.opening import FAILURES, LARGEST_FILE
from dsguard.model.columns import Array, Indices

# A look-up takes 5 microseconds, and a survey has one core.
MOST_LOOKED_UP = 4096

MISPLACED = damage("lies in a chunk whose entry in the index is damaged")


@dataclass(frozen=True)
class Listing:
    table: Array
    gaps: tuple[Gap, ...]
    # False if damage to the index hides chunks that the library may still reach.
    is_whole: bool


def list_chunks(
    id: Any, chunk: Shape, superblock: Superblock, exact_bytes: int | None, *, has_checksums: bool
) -> Listing:
    """`exact_bytes` is the size that every chunk must have, if they are not filtered.

    `has_checksums` is about the index.
    """
    shape, grid = id.shape, grid_of(id.shape, chunk)
    listed, is_whole = _listed(id)
    offsets, sizes, skipped = listed[:, :3].T
    steps = _true_steps(id, chunk, listed[:, 3:] // np.array(chunk, np.int64))
    inside = (steps < grid).all(axis=1)
    table = np.empty(len(listed), ENTRY)
    table["number"] = np.ravel_multi_index(tuple(steps.T), grid, mode="clip")
    table["offset"], table["size"], table["skipped"] = offsets, sizes, skipped & 0xFF
    is_cut = superblock.is_cut & (offsets + sizes > superblock.size)
    is_bad = ~is_cut & ((offsets + sizes > superblock.size) | (sizes != (exact_bytes or table["size"])))
    if not has_checksums:
        # A listing ignores the keys that lead to each chunk. Where one is damaged, reading gives fill values.
        sound = np.flatnonzero(inside & ~is_cut & ~is_bad)
        tried = sound[:: max(-(-len(sound) // MOST_LOOKED_UP), 1)]
        is_bad[tried] = [not _is_found(id, corner) for corner in (steps[tried] * chunk).tolist()]
    tiles = prod(grid[1:])

    def rows_of(bands: Indices) -> tuple[Indices, Indices]:
        return bands * chunk[0], np.minimum((bands + 1) * chunk[0], shape[0])

    def gap(fault: Fault, bands: Indices) -> Gap:
        return Gap.of(fault, *rows_of(bands))

    numbers, firsts = np.unique(table["number"][inside], return_index=True)
    bands, counts = np.unique(numbers // tiles, return_counts=True)
    gaps = [gap(MISPLACED, steps[inside & is_bad, 0])]
    cut_bands = steps[inside & is_cut, 0]
    if is_whole:
        gaps += [gap(CUT_OFF, cut_bands), gap(PARTLY_WRITTEN, bands[counts < tiles])]
        gaps.append(Gap.outside(NEVER_WRITTEN, *rows_of(bands), shape[0]))
    elif superblock.is_cut:
        gaps.append(Gap.outside(CUT_OFF, *rows_of(np.setdiff1d(bands[counts == tiles], cut_bands)), shape[0]))
    kept = np.flatnonzero(inside)[firsts]
    table = table[kept[~(is_cut | is_bad)[kept]]]
    return Listing(table, tuple(gap for gap in gaps if gap.rows), is_whole or superblock.is_cut)


def _is_found(id: Any, corner: list[int]) -> bool:
    """h5py's one way to look a chunk up without reading it is to offer too small a buffer."""
    pulse.beat()
    try:
        id.read_direct_chunk(corner, out=bytearray())
    except FAILURES as error:
        return isinstance(error, ValueError)
    return False


def _true_steps(id: Any, chunk: Shape, steps: Indices) -> Indices:
    """Each chunk's place in the grid.

    An index of the newer kind orders chunks by the one unlimited axis first. If that is not axis 0, HDF5
    (1.14 and 2.0) still lists them as if it were in the usual order, and so gives them wrong places.
    """
    limits = id.get_space().get_simple_extent_dims(True)
    axis = limits.index(h5s.UNLIMITED) if limits.count(h5s.UNLIMITED) == 1 else 0
    if not axis or not len(steps) or steps[:, :axis].any():
        return steps
    last = steps[-1] * chunk
    if (last < id.shape).all() and _is_found(id, last.tolist()):
        return steps
    grid, true, rest = grid_of(limits, chunk), steps.copy(), steps[:, axis]
    for earlier in reversed(range(axis)):
        rest, true[:, earlier] = np.divmod(rest, min(max(grid[earlier], 1), LARGEST_FILE))
    true[:, axis] = rest
    return true


def _listed(id: Any) -> tuple[Array, bool]:
    """A line per chunk: its offset, size and skipped filters, then its corner."""
    values = array("Q")

    def note(chunk: Any) -> None:
        corner, skipped, offset, size = chunk
        values.extend((offset or 0, size, skipped, *corner))
        pulse.beat()

    try:
        id.chunk_iter(note)
        is_whole = True
    except FAILURES:
        is_whole = False
    listed = np.minimum(np.frombuffer(values, np.uint64), LARGEST_FILE - 1).astype(np.int64)
    return listed.reshape(-1, 3 + id.rank), is_whole
