"""Whether LMDB would find each key. A cursor reads every entry anyway, but a look-up goes by the order."""

import numpy as np

from dsguard.formats.lmdb import keys
from dsguard.formats.lmdb.pages import BRANCH, Nodes, Pages
from dsguard.model.columns import Blobs, Indices, Mask
from dsguard.model.finding import Finding, corrupt
from dsguard.payloads import wire

# Only LMDB 1.0 allows keys that are longer.
_COMPARED_BYTES = 512


def disorder(nodes: Nodes, *, backwards: bool) -> list[Finding]:
    stored = nodes.keys[nodes.sound]
    found = _reversed(stored) if backwards else stored
    # Eight bytes as one number settle most pairs at a fraction of the cost.
    heads = wire.numbers_at(found.buffer, found.starts, ">u8")
    is_long = found.sizes >= 8
    early = np.flatnonzero(~((heads[:-1] < heads[1:]) & is_long[:-1] & is_long[1:]))
    early = early[_compared(found[early], found[early + 1]) >= 0]
    if not len(early):
        return []
    pair = " and ".join(map(keys.shown, stored[early[0] : early[0] + 2]))
    message = f"the keys {pair} are out of order, so look-ups fail unless the writer had an order of its own"
    return [Finding("container-corrupt", "warning", message)]


def strays(pages: Pages, nodes: Nodes, counts: Indices, fences: Indices, *, backwards: bool) -> list[Finding]:
    """For keys outside the fences of their leaf. `counts` and `fences` have a row for each leaf."""
    if not len(nodes) or not fences.any():
        return []
    stops = np.cumsum(np.maximum(counts, 0))
    edges = nodes.keys[np.column_stack([stops - counts, stops - 1])[counts > 0].ravel()]
    fences = fences[counts > 0].ravel()
    branches, _ = pages.nodes(np.unique(fences[fences > 0] // pages.geometry.page_size), BRANCH)
    if not len(branches):
        return []
    order = np.argsort(branches.offsets)
    bounds = branches.keys[order.take(np.searchsorted(branches.offsets, fences, sorter=order), mode="clip")]
    signs = _compared(_reversed(edges), _reversed(bounds)) if backwards else _compared(edges, bounds)
    outside: Mask = np.where(np.arange(len(signs)) % 2, signs >= 0, signs < 0) & (fences > 0) & edges.present
    return [
        corrupt(
            f"a look-up cannot find the key {keys.shown(edges.at(row))}: it or a branch page is damaged",
            offset=int(fences[row]),
        )
        for row in np.flatnonzero(outside)[:1].tolist()
    ]


def _reversed(found: Blobs) -> Blobs:
    packed = found.copy()
    ends = packed.starts + np.maximum(packed.sizes, 0)
    return Blobs(packed.buffer[::-1].copy(), len(packed.buffer) - ends, packed.sizes)


def _compared(these: Blobs, those: Blobs) -> Indices:
    """Negative, 0 or positive for each pair, as LMDB compares keys: by their bytes, then by length."""
    width = int(np.clip(max(these.sizes.max(initial=1), those.sizes.max(initial=1)), 1, _COMPARED_BYTES))
    first, second = (wire.leading(side, width).view(f"S{width}")[:, 0] for side in (these, those))
    signs = np.where(first == second, these.sizes - those.sizes, np.where(first < second, -1, 1))
    for row in np.flatnonzero((first == second) & (np.minimum(these.sizes, those.sizes) > width)).tolist():
        this, that = bytes(these.at(row)), bytes(those.at(row))
        signs[row] = (this > that) - (this < that)
    return signs
