"""64-bit hashes of records, for finding repeats and for proving that a copy is exact."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dsguard.model.columns import Blobs, Column, Indices, blocks, index_type, row_bytes

type Digests = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
# Rows up to this many bytes are hashed a word at a time across all rows, which beats a call per row.
SHORT_ROW = 64


def mix(words: Digests) -> Digests:
    """SplitMix64's output function: a bijection in which every bit affects every other."""
    words = words ^ (words >> np.uint64(30))
    words *= _FIRST
    words ^= words >> np.uint64(27)
    words *= _SECOND
    words ^= words >> np.uint64(31)
    return words


def unmix(words: Digests) -> Digests:
    words = (words ^ (words >> np.uint64(31)) ^ (words >> np.uint64(62))) * inverse(_SECOND)
    words = (words ^ (words >> np.uint64(27)) ^ (words >> np.uint64(54))) * inverse(_FIRST)
    unmixed: Digests = words ^ (words >> np.uint64(30)) ^ (words >> np.uint64(60))
    return unmixed


def inverse(odd: np.uint64) -> np.uint64:
    """The factor that undoes a multiplication."""
    return np.uint64(pow(int(odd), -1, 2**64))


def digests(column: Column) -> Digests:
    """A hash of each value's bytes, and 0 for an absent value."""
    if isinstance(column, Blobs):
        return np.fromiter(map(xxh3_64_intdigest, column), np.uint64, len(column)) * column.present
    lines = row_bytes(column)
    count, width = lines.shape
    if width > SHORT_ROW:
        return np.fromiter(map(xxh3_64_intdigest, lines), np.uint64, count)
    if width in (1, 2, 4):
        words = lines.view(f"<u{width}").astype(np.uint64)
    else:
        words = (np.pad(lines, ((0, 0), (0, -width % 8))) if width % 8 else lines).view("<u8")
    # All rows start from the same word, which is therefore mixed only once.
    return chain([np.full(1, width + 1, np.uint64), *words.T, np.zeros(count, np.uint64)])


def repeats(hashes: Digests) -> tuple[Indices, Indices]:
    """The positions whose hash occurred before, in rising order, and where each one first did.

    Every slot of a table keeps the first position that falls on it. The few positions that find a different
    hash there go round again, mixed anew. This takes linear time, and less memory than a sort.
    """
    count, kind = len(hashes), index_type(len(hashes) + 1)
    table = np.full(1 << count.bit_length(), count, kind)
    keys, found = hashes.view(np.int64), [np.empty((2, 0), kind)]
    strays = [np.empty(0, kind)]
    for rows in blocks(count):
        own, slots = np.arange(rows.start, rows.stop, dtype=kind), keys[rows] & (len(table) - 1)
        np.minimum.at(table, slots, own)
        firsts = table.take(slots)
        later = np.flatnonzero(firsts != own)
        own, firsts = own.take(later), firsts.take(later)
        is_same = keys[firsts] == keys[own]
        found.append(np.stack([own[is_same], firsts[is_same]]))
        strays.append(own[~is_same])
    del table
    if len(left := np.concatenate(strays)):
        found.append(left[np.stack(repeats(mix(hashes[left] + GOLDEN)))])
    later, firsts = np.hstack(found).astype(np.int64)
    order = np.argsort(later, kind="stable")
    return later[order], firsts[order]


def chain(hashes: Iterable[Digests]) -> Digests:
    """One hash per record from several, in order. A single hash stays as it is."""
    total, *rest = hashes
    for following in rest:
        total = mix(total + GOLDEN) ^ following
    return total
