"""Cut the leaves of a database into spans, with a place kept for the records of damaged pages."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dsguard import text
from dsguard.formats.lmdb import NAME, keys
from dsguard.formats.lmdb.counts import Roll
from dsguard.formats.lmdb.layout import Convention, Hole, Leaves
from dsguard.formats.lmdb.meta import Tree
from dsguard.formats.lmdb.pages import NODE, Pages
from dsguard.formats.lmdb.tree import LOST_BRANCH
from dsguard.model.columns import Indices, Mask, runs
from dsguard.model.finding import Finding, corrupt
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Span

# A damaged header can claim any number of entries, and each lost record costs some memory.
_MOST_LOST = 1 << 24


@dataclass(frozen=True)
class Shelf:
    """The leaves of one database, in key order."""

    pages: Pages
    tree: Tree
    leaves: Indices
    # As tree.leaves_of gives them. None where leaves had to be searched for.
    fences: Indices | None
    # The entries of each leaf, -1 for a damaged one; None where finding out would read most of the file.
    counts: Indices | None

    @property
    def sound(self) -> Mask:
        return self.leaves != LOST_BRANCH if self.counts is None else self.counts >= 0

    @property
    def damaged(self) -> bool:
        return not self.sound.all()

    @property
    def nbytes(self) -> int:
        claimed = (self.tree.leaf_pages + self.tree.overflow_pages) * self.pages.geometry.page_size
        return min(claimed, self.pages.file.size)

    @property
    def entry_bytes(self) -> int:
        return self.nbytes // max(self.tree.entries, 1) + 1

    @property
    def node_bytes(self) -> int:
        page_size = self.pages.geometry.page_size
        return min(self.tree.leaf_pages * page_size // max(self.tree.entries, 1) + 64, page_size)


def cut(shelf: Shelf, convention: Convention, roll: Roll | None) -> Iterator[Span]:
    """`roll` covers the sound leaves, and is given for a damaged database and for grouped records."""
    file, sound = shelf.pages.file.path, shelf.sound
    leaves = shelf.leaves[sound]
    fences = None if shelf.damaged else shelf.fences
    wanted = np.ones(len(leaves), bool) if roll is None else roll.records > 0
    leaf_bytes = max(shelf.nbytes // max(int(wanted.sum()), 1), 1)
    leaf_records = max(shelf.tree.entries // max(len(shelf.leaves), 1), 1)
    step = max(min(SPAN_BYTES // leaf_bytes, SPAN_RECORDS // leaf_records), 1)
    holes = _holes(shelf, convention, roll) if roll else {}
    at = 0
    for stop in sorted({*holes, len(leaves)}):
        own = at + np.flatnonzero(wanted[at:stop])
        for rows in (own[first : first + step] for first in range(0, len(own), step)):
            others = _other_leaves(convention, roll, rows) if roll and convention.grouped else rows[:0]
            where = Leaves(
                shelf.pages.geometry,
                convention,
                leaves[rows],
                None if fences is None else fences[np.concatenate([rows, others])],
                leaves[others] if convention.grouped else None,
                bool(holes),
            )
            yield Span(NAME, file, where, leaf_bytes * len(rows))
        if stop in holes:
            yield Span(NAME, file, Hole(convention, holes[stop]), 0)
        at = stop


def _other_leaves(convention: Convention, roll: Roll, rows: Indices) -> Indices:
    """The leaves in which the other families have the numbers that the main one has in these."""
    main, firsts = convention.families[0].prefix, roll.first_keys
    following = firsts[rows[-1] + 1] if rows[-1] + 1 < len(firsts) else b"\xff"
    low, high = max(firsts[rows[0]], main + b"0"), min(following, main + keys.AFTER_DIGITS)
    ranges = (
        [bisect_right(firsts, family.prefix + end.removeprefix(main)) for end in (low, high)]
        for family in convention.families[1:]
    )
    return np.unique(
        np.concatenate([rows[:0], *(np.arange(max(first - 1, 0), stop) for first, stop in ranges)])
    )


def _holes(shelf: Shelf, convention: Convention, roll: Roll) -> dict[int, Finding]:
    """A finding for each run of damaged pages, by the number of sound leaves before it."""
    damage = runs(~shelf.sound)
    before = (np.cumsum(shelf.sound)[[first for first, _ in damage]]).tolist()
    most = min(shelf.tree.leaf_pages * shelf.pages.geometry.page_size // NODE.itemsize, _MOST_LOST)
    width = sum(family.required for family in convention.families) if convention.grouped else 1
    lost = (shelf.tree.entries - len(convention.metadata)) // width - int(roll.records.sum())
    # The file gives only the total, so a single hole's share is exact, and those of several are estimates.
    main = np.flatnonzero(roll.records)
    first, last = (
        (int(main[0]), int(main[-1]) + 1) if len(main) and convention.grouped else (0, len(shelf.leaves))
    )
    weights = np.array([count * (first <= at <= last) for at, (_, count) in zip(before, damage, strict=True)])
    reached = np.cumsum(weights) * (lost if 0 < lost <= most else 0) // max(int(weights.sum()), 1)
    shares = np.diff(reached, prepend=0).tolist()
    return {
        at: _hole_finding(shelf.pages, shelf.leaves[start : start + count], share, exact=len(damage) == 1)
        for at, (start, count), share in zip(before, damage, shares, strict=True)
    }


def _hole_finding(pages: Pages, numbers: Indices, lost: int, *, exact: bool) -> Finding:
    size, page = pages.file.size, int(numbers[0])
    offset = None
    if page == LOST_BRANCH:
        message = "a branch page is damaged or cut off, so LMDB cannot reach the entries under it"
    elif page >= pages.whole:
        message = f"the file is cut off at {text.size(size)}, before page {page:,}"
    else:
        offset = page * pages.geometry.page_size
        more = f" and {len(numbers) - 1:,} more are" if len(numbers) > 1 else " is"
        message = f"leaf page {page:,}{more} damaged"
    if not lost:
        return corrupt(message, offset=offset)
    message += f"; {'' if exact else 'about '}{text.plural(lost, 'record is', 'records are')} lost"
    return Finding("container-corrupt", "error", message, record=0, count=lost, offset=offset)
