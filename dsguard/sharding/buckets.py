"""Scratch files for a shuffle that is larger than memory.

The source is read once, in order, and each record is appended to the bucket that covers its place in
the output. A bucket fits in memory, so it can then be put in order. The places come from one
permutation of the whole dataset, so the result does not depend on the size of a bucket.
"""

import os
from ast import literal_eval
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, BinaryIO

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from dsguard import pulse, storage
from dsguard.model.columns import Array, Blobs, Bytes, Column, Indices, row_bytes
from dsguard.sharding.cargo import Cargo
from dsguard.sharding.feeds import Piece
from dsguard.sharding.rows import TAG, Rows, in_output_order

ALIGNMENT = 8


@dataclass(frozen=True)
class Lane:
    """A stretch of the source that one worker scatters, into files of its own."""

    number: int
    pieces: list[Piece]
    cargo: Cargo
    # The first place of each bucket, then the total.
    bounds: Indices
    folder: str
    scratch: str
    # How many bytes it gathers before it writes them out.
    hold: int


def scatter(lane: Lane) -> list[int]:
    """Returns the buckets that got records."""
    filled: set[int] = set()
    with storage.store(lane.folder).staging(lane.folder, lane.scratch, durable=False) as stage:
        for rows in _lots(lane):
            edges = np.searchsorted(rows.tags["place"], lane.bounds).tolist()
            for bucket, (first, stop) in enumerate(pairwise(edges)):
                if first < stop:
                    with open(bucket_path(stage, bucket, lane.number), "ab") as file:
                        _dump(rows[first:stop], file)
                    filled.add(bucket)
                    pulse.beat()
            del rows
    return sorted(filled)


def _lots(lane: Lane) -> Iterator[Rows]:
    held: list[Rows] = []
    nbytes = 0
    for rows in (rows for piece in lane.pieces for rows in piece.load(lane.cargo)):
        held.append(rows.trimmed())
        nbytes += rows.nbytes
        if nbytes >= lane.hold:
            yield _drain(held)
            nbytes = 0
    if held:
        yield _drain(held)


def _drain(held: list[Rows]) -> Rows:
    rows = in_output_order(held)
    held.clear()
    return rows


def bucket_path(folder: str, bucket: int, lane: int) -> str:
    return os.path.join(folder, f"{bucket}-{lane}")


@dataclass(frozen=True)
class BucketFile:
    path: str

    def load(self, cargo: Cargo) -> Iterator[Rows]:
        with storage.open_file(self.path) as file:
            reader = _Reader(file.array(0, file.size))
        while reader.left:
            count, kinds = msgpack.unpackb(reader.take().data, unicode_errors="surrogateescape")
            tags = reader.take().view(TAG)
            keys, *columns = (reader.column(count, kind) for _, kind in kinds)
            assert isinstance(keys, Blobs)
            yield Rows(
                tags, keys, {name: column for (name, _), column in zip(kinds[1:], columns, strict=True)}
            )


def _dump(rows: Rows, file: BinaryIO) -> None:
    columns = [("", rows.keys), *rows.columns.items()]
    kinds = [(name, None if isinstance(c, Blobs) else _kind(c)) for name, c in columns]
    sections: list[Any] = [
        msgpack.packb((len(rows), kinds), unicode_errors="surrogateescape"),
        row_bytes(rows.tags),
    ]
    for _, column in columns:
        sections += (
            [column.sizes.astype(np.int64), column.copy().buffer]
            if isinstance(column, Blobs)
            else [row_bytes(column)]
        )
    for section in sections:
        size = memoryview(section).nbytes
        file.writelines([size.to_bytes(ALIGNMENT, "little"), section, bytes(-size % ALIGNMENT)])


def _kind(array: Array) -> tuple[Any, tuple[int, ...]]:
    return repr(dtype_to_descr(array.dtype)), array.shape[1:]


class _Reader:
    def __init__(self, data: Bytes) -> None:
        self._data = data

    @property
    def left(self) -> int:
        return len(self._data)

    def take(self) -> Bytes:
        end = ALIGNMENT + int.from_bytes(self._data[:ALIGNMENT].data, "little")
        section, self._data = self._data[ALIGNMENT:end], self._data[end + -end % ALIGNMENT :]
        return section

    def column(self, count: int, kind: tuple[str, list[int]] | None) -> Column:
        if kind is None:
            sizes = self.take().view(np.int64)
            return Blobs.end_to_end(self.take(), sizes)
        return self.take().view(_dtype(kind[0])).reshape(count, *kind[1])


@cache
def _dtype(description: str) -> np.dtype[Any]:
    return descr_to_dtype(literal_eval(description))
