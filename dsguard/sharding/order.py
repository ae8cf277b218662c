"""Which record goes where. Pure arithmetic that no library upgrade can change."""

import numpy as np

from dsguard.model.columns import Array, Indices
from dsguard.model.digests import GOLDEN, inverse, mix, unmix

ALGORITHM = "splitmix64-sort-1"
MIXED_AT_ONCE = 1 << 16


def permutation(count: int, seed: int) -> Indices:
    """Sort the records by the outputs of SplitMix64, which never repeat, so every sort agrees.

    Each output gives its record away, and sorting just the outputs is several times as fast as an argsort.
    """
    start = mix(np.array([seed], np.uint64) + GOLDEN)
    keys = np.arange(1, count + 1, dtype=np.uint64)
    lots = np.array_split(keys, count // MIXED_AT_ONCE + 1)
    for some in lots:
        some[:] = mix(start + some * GOLDEN)
    keys.sort()
    for some in lots:
        some[:] = (unmix(some) - start) * inverse(GOLDEN) - np.uint64(1)
    return keys.view(np.int64)


def bounds(count: int, shards: int) -> Indices:
    """Where each shard starts, then the total. The first ones take a record more."""
    index = np.arange(shards + 1)
    return index * (count // shards) + np.minimum(index, count % shards)


def deal(labels: Array, shards: int) -> Indices:
    """Rearrange records so that each shard gets its share of each class, and keeps their order."""
    hands = np.empty(len(labels), np.int64)
    hands[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % shards
    return np.argsort(hands, kind="stable")


def cuts(sizes: Array, most_bytes: int, most_records: int) -> list[int]:
    """Bounds of runs of records within both limits. A record larger than the limit is a run of its own."""
    ends = np.cumsum(sizes, dtype=np.int64)
    found = [0]
    while found[-1] < len(sizes):
        first = found[-1]
        stop = int(np.searchsorted(ends, ends[first] - int(sizes[first]) + most_bytes, side="right"))
        found.append(min(max(stop, first + 1), first + most_records))
    return found
