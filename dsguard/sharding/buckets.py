"""Scratch files for a shuffle that is larger than memory.

The source is read once, in order, and each record is appended to the bucket that covers its place in
the output. A bucket fits in memory, so it can then be put in order. The places come from one
permutation of the whole dataset, so the result does not depend on the size of a bucket.
"""

import os
from array import array
from ast import literal_eval
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, count, groupby, pairwise
from typing import Any

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from dsguard import pulse, storage
from dsguard.model.columns import Array, Blobs, Bytes, Column, Indices, row_bytes
from dsguard.sharding.cargo import Cargo
from dsguard.sharding.feeds import Piece
from dsguard.sharding.rows import TAG, Rows, in_output_order
from dsguard.storage import disk

WORD = 8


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
    # After how many lots a bucket moves from the page cache to the disk; None where all of them fit.
    spills_after: int | None


def scatter(lane: Lane) -> list[int]:
    """Returns the buckets that got records."""
    filled: set[int] = set()
    # `enumerate` would hold on to each lot while the next is gathered.
    turns = count()
    with storage.store(lane.folder).staging(lane.folder, lane.scratch) as stage:
        for rows in _lots(lane):
            turn = next(turns)
            for bucket, sections in _parcels(rows, lane.bounds):
                with open(path := bucket_path(stage, bucket, lane.number), "ab") as file:
                    file.writelines([array("q", [len(sections), *map(len, sections)]), *sections])
                # They take turns, so that the disk works all the time.
                if lane.spills_after and not (turn + bucket) % lane.spills_after:
                    disk.evict(path)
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


def _parcels(rows: Rows, bounds: Indices) -> Iterator[tuple[int, list[memoryview]]]:
    """Each bucket's share of some ordered rows: a description, the tags, then the sections of each column.

    There is a parcel for every bucket from every lot, so all that can be is done once for the lot.
    """
    edges = np.searchsorted(rows.tags["place"], bounds)
    columns = [("", rows.keys), *rows.columns.items()]
    kinds = [(name, None if isinstance(c, Blobs) else _kind(c)) for name, c in columns]
    description = memoryview(msgpack.packb(kinds, unicode_errors="surrogateescape"))
    streams = [_stream(rows.tags, edges)]
    for _, column in columns:
        if isinstance(column, Blobs):
            packed = column.copy()
            ends = np.append(packed.starts, len(packed.buffer))[edges]
            streams += [_stream(column.sizes.astype(np.int64), edges), _stream(packed.buffer, ends)]
        else:
            streams.append(_stream(column, edges))
    for bucket in np.flatnonzero(np.diff(edges)).tolist():
        yield bucket, [description, *(data[at[bucket] : at[bucket + 1]] for data, at in streams)]


def _stream(rows: Array, edges: Indices) -> tuple[memoryview, list[int]]:
    lines = row_bytes(rows)
    return lines.reshape(-1).data, (edges * lines.shape[1]).tolist()


def _kind(rows: Array) -> tuple[str, tuple[int, ...]]:
    return repr(dtype_to_descr(rows.dtype)), rows.shape[1:]


@dataclass(frozen=True)
class BucketFile:
    path: str
    spilled: bool

    def load(self, cargo: Cargo) -> Iterator[Rows]:
        with storage.open_file(self.path) as file:
            data = file.array(0, file.size).data
        for description, alike in groupby(_unpacked(data), lambda sections: bytes(sections[0])):
            _, *streams = (np.frombuffer(b"".join(each), np.uint8) for each in zip(*alike, strict=True))
            yield _rows(msgpack.unpackb(description, unicode_errors="surrogateescape"), iter(streams))
        del data
        if self.spilled:
            disk.evict(self.path)


def _unpacked(data: memoryview) -> Iterator[list[memoryview]]:
    while data:
        at = WORD * (1 + data[:WORD].cast("q")[0])
        edges = list(accumulate(data[WORD:at].cast("q"), initial=at))
        yield [data[start:stop] for start, stop in pairwise(edges)]
        data = data[edges[-1] :]


def _rows(kinds: list[tuple[str, Any]], streams: Iterator[Bytes]) -> Rows:
    tags = next(streams).view(TAG)

    def column(kind: tuple[str, list[int]] | None) -> Column:
        first = next(streams)
        if kind is None:
            return Blobs.end_to_end(next(streams), first.view(np.int64))
        return first.view(_dtype(kind[0])).reshape(len(tags), *kind[1])

    keys = column(None)
    assert isinstance(keys, Blobs)
    return Rows(tags, keys, {name: column(kind) for name, kind in kinds[1:]})


@cache
def _dtype(description: str) -> np.dtype[Any]:
    return descr_to_dtype(literal_eval(description))
