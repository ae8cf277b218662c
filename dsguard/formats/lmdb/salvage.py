"""Find the leaves that a damaged or missing branch page led to.

A commit rewrites the root, often at the end of the file, so a cut would otherwise take every record with it.
The file also holds earlier versions of leaves. Of those that overlap, the set with the most entries is taken.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from dsguard.formats.lmdb.pages import LEAF, SUB_DATABASE, Nodes, Pages
from dsguard.formats.lmdb.tree import LOST_BRANCH
from dsguard.model.columns import Indices
from dsguard.payloads import wire


class _Leaf(NamedTuple):
    last: bytes
    first: bytes
    readable: int
    number: int


def with_orphans(pages: Pages, leaves: Indices, used: int) -> Indices:
    """The leaves, with those found among the first `used` pages put before the mark of their lost branch."""
    lots = pages.lots(range(min(used, pages.whole)))
    found = {leaf.number: leaf for lot in lots for leaf in _leaves(pages, lot)}
    reached = [(place, found.pop(number)) for place, number in enumerate(leaves.tolist()) if number in found]
    lasts = [leaf.last for _, leaf in reached]
    marks = np.flatnonzero(leaves == LOST_BRANCH)
    # The first mark after each number of reached leaves.
    homes = dict(zip(np.searchsorted([place for place, _ in reached], marks)[::-1], marks[::-1], strict=True))

    def home(leaf: _Leaf) -> int | None:
        before = bisect_left(lasts, leaf.first)
        clear = before == len(reached) or leaf.last < reached[before][1].first
        return homes.get(before) if clear else None

    chosen = _fullest([leaf for leaf in found.values() if home(leaf) is not None])
    places = np.array([home(leaf) for leaf in chosen], np.int64)
    return np.insert(leaves, places, [leaf.number for leaf in chosen])


def _leaves(pages: Pages, numbers: Indices) -> list[_Leaf]:
    numbers = numbers[pages.counts(numbers, LEAF) > 0]
    nodes, counts = pages.nodes(numbers)
    stops = np.cumsum(counts)
    firsts = stops - counts
    foreign = np.add.reduceat(~nodes.sound | (nodes.flags == SUB_DATABASE), firsts) > 0
    foreign |= np.add.reduceat(_lists_free_pages(nodes), firsts) == counts
    readable = np.add.reduceat(~pages.cut_off(nodes), firsts)
    columns = (
        map(bytes, nodes.keys[stops - 1]),
        map(bytes, nodes.keys[firsts]),
        readable.tolist(),
        numbers.tolist(),
    )
    leaves = zip(map(_Leaf, *columns, strict=True), foreign, strict=True)
    return [leaf for leaf, is_foreign in leaves if not is_foreign and leaf.first <= leaf.last]


def _lists_free_pages(nodes: Nodes) -> Indices:
    """LMDB's own entries: under a transaction's number, a count and that many page numbers."""
    transactions = wire.numbers_at(nodes.keys.buffer, nodes.keys.starts, "<u8")
    counted = wire.numbers_at(nodes.keys.buffer, nodes.inline, "<u8") < nodes.sizes // 8
    numbered = (nodes.keys.sizes == 8) & (transactions < 2**40) & (nodes.sizes % 8 == 0)
    return np.asarray(numbered & (counted | nodes.overflowing), np.int64)


def _fullest(leaves: list[_Leaf]) -> list[_Leaf]:
    """Leaves that do not overlap and have the most readable entries together, in key order."""
    leaves = sorted(leaves)
    lasts = [leaf.last for leaf in leaves]
    earlier = [bisect_left(lasts, leaf.first) for leaf in leaves]
    best = [0]
    for leaf, before in zip(leaves, earlier, strict=True):
        best.append(max(best[-1], best[before] + leaf.readable))
    chosen, count = [], len(leaves)
    while count:
        if best[count] == best[earlier[count - 1]] + leaves[count - 1].readable:
            chosen.append(leaves[count - 1])
            count = earlier[count - 1]
        else:
            count -= 1
    return chosen[::-1]
