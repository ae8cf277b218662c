"""Records between their source and their shard, with what is needed to prove that they arrive."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_intdigest

from dsguard.errors import RefusedError
from dsguard.model.columns import Array, Blobs, Column, Columns, Indices, Mask, row_sizes
from dsguard.model.digests import Digests, digests, mix

# One of these travels with each record: its place in the output, its place in the source, and the
# hash of its values as they were first read.
TAG = np.dtype([("place", "<i8"), ("record", "<i8"), ("digest", "<u8")])


@dataclass(frozen=True)
class Rows:
    tags: Array
    keys: Blobs
    columns: Columns

    def __len__(self) -> int:
        return len(self.tags)

    def __getitem__(self, rows: slice | Indices | Mask) -> Rows:
        return Rows(self.tags[rows], self.keys[rows], {name: c[rows] for name, c in self.columns.items()})

    def trimmed(self) -> Rows:
        """The same rows, without holding on to the whole batch that they came from."""
        columns = {name: c.trimmed() if isinstance(c, Blobs) else c for name, c in self.columns.items()}
        return Rows(self.tags, self.keys.trimmed(), columns)

    @property
    def nbytes(self) -> int:
        return (
            self.tags.nbytes + self.keys.nbytes + sum(int(row_sizes(c).sum()) for c in self.columns.values())
        )


def record_digests(columns: Columns, count: int) -> Digests:
    """One hash per record over all its values and their names. An absent value is the same as none."""
    total = np.zeros(count, np.uint64)
    for name, column in columns.items():
        hashes = digests(column)
        total += mix(hashes ^ np.uint64(xxh3_64_intdigest(name.encode(errors="surrogateescape")))) * (
            hashes != 0
        )
    return total


def in_output_order(pieces: Sequence[Rows]) -> Rows:
    tags = np.concatenate([piece.tags for piece in pieces])
    order = np.argsort(tags["place"])
    names = dict.fromkeys(name for piece in pieces for name in piece.columns)
    columns = {
        name: _merge(
            [p.columns[name] if name in p.columns else Blobs.absent(len(p)) for p in pieces], order, name
        )
        for name in names
    }
    return Rows(tags[order], Blobs.concatenate([piece.keys for piece in pieces])[order], columns)


def _merge(pieces: list[Column], order: Indices, name: str) -> Column:
    blobs = [piece for piece in pieces if isinstance(piece, Blobs)]
    if len(blobs) == len(pieces):
        return Blobs.concatenate(blobs)[order]
    arrays = [piece for piece in pieces if not isinstance(piece, Blobs)]
    if blobs or len({(array.dtype, array.shape[1:]) for array in arrays}) > 1:
        raise RefusedError(f"the sources differ in the type or shape of {name}; shard them one by one")
    merged = np.empty((len(order), *arrays[0].shape[1:]), arrays[0].dtype)
    destinations = np.empty_like(order)
    destinations[order] = np.arange(len(order))
    first = 0
    for array in arrays:
        merged[destinations[first : first + len(array)]] = array
        first += len(array)
    return merged
