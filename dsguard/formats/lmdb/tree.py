"""From a root page to the leaf pages in key order, and looking keys up in them."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsguard.formats.lmdb.meta import NO_PAGE, Tree
from dsguard.formats.lmdb.pages import BRANCH, SUB_DATABASE, Nodes, Pages
from dsguard.model.columns import Blobs, Indices

# Stands in a list of leaves for all that lay under a damaged branch page.
LOST_BRANCH = -1
_DEEPEST = 32
# Damaged leaves that a search steps over, before it gives up a place.
_NEIGHBOURS = 8


def leaves_of(pages: Pages, tree: Tree) -> tuple[Indices, Indices]:
    """The leaves, and a line of two fences for each.

    A fence is the offset of a branch node, or 0 for none. A look-up reaches a leaf only with a key that
    is at least the first fence's, and less than the second's.
    """
    level = np.array([min(tree.root, 2**48) if 1 <= tree.depth <= _DEEPEST else LOST_BRANCH])
    if tree.root == NO_PAGE:
        level = np.full(int(tree.entries > 0), LOST_BRANCH)
    fences, seen = np.zeros(len(level), np.int64), np.empty(0, np.int64)
    for _ in range(tree.depth - 1 if (level != LOST_BRANCH).any() else 0):
        seen = np.concatenate([seen, level])
        lots = (_children(pages, level[rows], fences[rows]) for rows in pages.lots(range(len(level))))
        level, fences = np.concatenate(list(lots), axis=1)
        # Each page has one parent, so a page that comes again is damage, and could make a cycle.
        first = np.zeros(len(level), bool)
        first[np.unique(level, return_index=True)[1]] = True
        level[~first | np.isin(level, seen)] = LOST_BRANCH
    return level, np.column_stack([fences, np.roll(fences, -1)])


def _children(pages: Pages, numbers: Indices, fences: Indices) -> Indices:
    """A line of the children, and one of their first fences."""
    nodes, counts = pages.nodes(numbers, BRANCH)
    children = np.stack([np.where(nodes.sound, nodes.children, LOST_BRANCH), nodes.offsets])
    stops = np.cumsum(np.maximum(counts, 0))
    # LMDB ignores the key of a page's first node.
    children[1, (stops - counts)[counts > 0]] = fences[counts > 0]
    return np.insert(children, stops[counts < 0], LOST_BRANCH, axis=1)


class Entry(NamedTuple):
    key: bytes
    # Of just this entry.
    node: Nodes


class Keyspace:
    """The few look-ups that a survey needs. They bisect the leaves, and so work without branch pages."""

    def __init__(self, pages: Pages, leaves: Indices) -> None:
        self.pages, self.leaves = pages, leaves
        self._parsed: dict[int, Nodes] = {}

    def nodes(self, leaf: int) -> Nodes:
        if leaf not in self._parsed:
            nodes, _ = self.pages.nodes(self.leaves[leaf : leaf + 1])
            self._parsed[leaf] = nodes[nodes.sound & (nodes.flags != SUB_DATABASE)]
        return self._parsed[leaf]

    def _first_key(self, leaf: int) -> bytes:
        nearby = map(self.nodes, range(leaf, min(leaf + _NEIGHBOURS, len(self.leaves))))
        return next((bytes(nodes.keys.at(0)) for nodes in nearby if len(nodes)), b"\xff")

    def entries_from(self, key: bytes) -> Iterator[Entry]:
        first = max(bisect_right(range(len(self.leaves)), key, key=self._first_key) - 1, 0)
        for leaf in range(first, min(first + _NEIGHBOURS, len(self.leaves))):
            nodes = self.nodes(leaf)
            for row, own in enumerate(map(bytes, nodes.keys)):
                if own >= key:
                    yield Entry(own, nodes[row : row + 1])

    def find(self, key: bytes) -> Entry | None:
        entry = next(self.entries_from(key), None)
        return entry if entry and entry.key == key else None

    def value(self, entry: Entry, most: int) -> bytes | None:
        """None for one that is damaged or longer than `most`."""
        if entry.node.sizes[0] > most:
            return None
        values = self.pages.values(entry.node)
        return bytes(values.at(0)) if values.present[0] else None

    def spread(self, most: int) -> Iterator[Entry]:
        """Up to `most` entries from all over the database."""
        leaves = _evenly(len(self.leaves), most // 4)
        for nodes in map(self.nodes, leaves):
            for row in _evenly(len(nodes), most // len(leaves)):
                yield Entry(bytes(nodes.keys.at(row)), nodes[row : row + 1])

    def all_keys(self) -> Iterator[tuple[Blobs, Indices]]:
        """Every key, in lots, each with the number of keys in each of its leaves."""
        for lot in self.pages.lots(self.leaves):
            nodes, counts = self.pages.nodes(lot)
            yield nodes.keys, np.maximum(counts, 0)


def _evenly(count: int, most: int) -> list[int]:
    places: list[int] = np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
    return places
