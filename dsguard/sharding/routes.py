"""Choose the cheapest way from the source's order to the plan's, and cut the work to fit --buffer.

There are three: stream the source where the order stays; pick each record where random reads are
cheap; and otherwise read the source once and go through buckets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import isqrt
from typing import Literal

import numpy as np

from dsguard import storage
from dsguard.formats import formats
from dsguard.model.columns import Array, Indices
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS
from dsguard.sharding import order
from dsguard.sharding.feeds import SKIP, Feed, Merge, Piece
from dsguard.sharding.plan import Plan
from dsguard.storage import disk, mapping

# A worker with less than this would write buckets in crumbs, so a small --buffer means fewer workers.
LEAST_SHARE = 128_000_000
# A block is held as it was read, in order, in the writer, while the next is read, and by the allocator.
COPIES = 5
# What a record takes beside its values: its tag, its key and its place in the sorts.
RECORD_OVERHEAD = 96
PICKED_BYTES = 8 << 20
# Appending this much to a bucket costs little more than its bytes.
APPENDED_BYTES = 512 << 10
# A random read of this much costs little more than its bytes: on a disk, and in an object store.
LARGE_LOCAL, LARGE_REMOTE = 48 << 10, 1 << 20
# Beyond a few files, one has to give this much for each time that it is opened.
FEW_FILES, WORTH_OPENING = 64, 512 << 10
# Below this size a system call per record is slower than two passes, even from the page cache.
SMALLEST_READ = 1024
# A source may take this much of the page cache, since the shards pass through it quickly.
CACHED_SHARE = 2 / 3
LOOSE_PER_PIECE = 1024


@dataclass(frozen=True)
class Budget:
    workers: int
    block_bytes: int

    @classmethod
    def of(cls, buffer: int, jobs: int, *, one_machine: bool) -> Budget:
        if not one_machine:
            return cls(jobs, buffer // COPIES)
        workers = min(max(buffer // LEAST_SHARE, 1), jobs)
        return cls(workers, max(buffer // workers // COPIES, 1 << 16))


@dataclass
class Route:
    dataset: Dataset
    plan: Plan
    # Of each source record, as it travels.
    sizes: Array
    budget: Budget
    one_machine: bool

    @cached_property
    def way(self) -> Literal["stream", "pick", "buckets"]:
        parts = [part for part in self.dataset.parts if part.records]
        if all(part.loose is not None for part in parts):
            return "pick"
        if self._is_in_order and self._streams_once():
            return "stream"
        if not all(part.seekable for part in parts):
            return "buckets"
        remote = any(storage.is_url(part.path) for part in parts)
        if self._is_in_order and not remote:
            return "pick"
        # Each block of a shuffle opens every file again.
        from_each = max(self.budget.block_bytes / len(parts), self._typical)
        if len(parts) > FEW_FILES and from_each < WORTH_OPENING:
            return "buckets"
        if self._typical >= (LARGE_REMOTE if remote else LARGE_LOCAL):
            return "pick"
        if (
            remote
            or not self.one_machine
            or self._typical * self.dataset.records > CACHED_SHARE * disk.cache_bytes()
        ):
            return "buckets"
        return "pick" if self._typical >= SMALLEST_READ or mapping.can_keep(len(parts)) else "buckets"

    @cached_property
    def _is_in_order(self) -> bool:
        return bool((self.plan.records[1:] > self.plan.records[:-1]).all())

    @cached_property
    def _typical(self) -> float:
        return float(self.dataset.facts[Fact.SIZE].mean())

    @property
    def files_to_cache(self) -> list[str]:
        """Small records are picked from the page cache, which one read in order fills fastest."""
        if self.way != "pick" or self._typical >= LARGE_LOCAL or self._is_in_order:
            return []
        files = dict.fromkeys(span.file for part in self.dataset.parts for span in part.spans)
        return [file for file in files if not storage.is_url(file)]

    def _streams_once(self) -> bool:
        """A span is read again for each shard that begins inside it."""
        spans = [span for part in self.dataset.parts for span in part.spans]
        if any(part.loose is not None for part in self.dataset.parts):
            return False
        ends = np.cumsum([span.records or 0 for span in spans])
        shared = np.searchsorted(ends, self.plan.records[self.plan.bounds[1:-1]], side="right")
        again = sum(spans[index].nbytes for index in shared.tolist())
        return again <= sum(span.nbytes for span in spans) // 2 + 4 * SPAN_BYTES

    @cached_property
    def block_bytes(self) -> int:
        """No more than serves, since a small block stays in the processor's cache."""
        if self.way == "pick":
            # It has to pay for opening every file.
            enough = PICKED_BYTES * (1 + len(self.dataset.parts) // 8)
        else:
            # A block of the source is spread over as many buckets as there are blocks.
            total = int(self.sizes.sum()) + RECORD_OVERHEAD * len(self.sizes)
            enough = max(isqrt(total * APPENDED_BYTES), 2 * PICKED_BYTES)
        return min(enough, self.budget.block_bytes)

    @property
    def blocks_at_once(self) -> int:
        """How many of them one worker has room to load together."""
        return self.budget.block_bytes // self.block_bytes if self.way == "pick" else 1

    @property
    def spans_at_once(self) -> int:
        """How many spans one worker has room for, each as stored and as decoded."""
        return max(COPIES * self.budget.block_bytes // (2 * max(SPAN_BYTES, int(self.sizes.max()))), 1)

    def spills_after(self, nbytes: int) -> int | None:
        """How many blocks a worker may leave in the page cache, if it cannot hold buckets of this size."""
        room = disk.cache_bytes() // 4
        return max(room // 8 // self.budget.workers // self.block_bytes, 1) if nbytes > room else None

    def blocks(self, shard: int) -> list[int]:
        """The bounds, as places in the output, of the runs of a shard that are put in order in memory."""
        first, stop = self.plan.bounds[shard : shard + 2]
        weights = self.sizes[self.plan.records[first:stop]].astype(np.int64) + RECORD_OVERHEAD
        return [first + cut for cut in order.cuts(weights, self.block_bytes, 16 * SPAN_RECORDS)]

    def feeds(self, shard: int) -> list[Feed]:
        """For a shard that needs no buckets."""
        if self.way == "pick":
            return [self._picked(first, stop) for first, stop in pairwise(self.blocks(shard))]
        first, stop = self.plan.bounds[shard : shard + 2]
        records = self.plan.records[first:stop]
        return [*pieces(self.dataset, records, np.arange(first, stop, dtype=records.dtype))]

    def _picked(self, first: int, stop: int) -> Feed:
        records = self.plan.records[first:stop]
        if len(self.dataset.parts) == 1:
            return _pick(self.dataset, 0, records, range(first, stop))
        places = np.arange(first, stop, dtype=records.dtype)
        owners = np.searchsorted(self.dataset.bounds, records, side="right") - 1
        by_owner = np.argsort(owners, kind="stable")
        groups = np.split(by_owner, np.flatnonzero(np.diff(owners[by_owner])) + 1)
        picked = [_pick(self.dataset, int(owners[rows[0]]), records[rows], places[rows]) for rows in groups]
        return picked[0] if len(picked) == 1 else Merge(picked)

    def places(self, shards: list[int]) -> Indices:
        """Each source record's place in the output, if it goes into one of these shards."""
        places = np.full(self.dataset.records, SKIP, self.plan.records.dtype)
        for shard in shards:
            first, stop = self.plan.bounds[shard : shard + 2]
            places[self.plan.records[first:stop]] = np.arange(first, stop, dtype=places.dtype)
        return places


def in_source_order(dataset: Dataset, places: Indices) -> Iterator[Piece]:
    """The pieces that hold every record that has a place."""
    for part, (first, stop) in zip(dataset.parts, pairwise(dataset.bounds), strict=True):
        if part.loose is not None and len(records := first + np.flatnonzero(places[first:stop] != SKIP)):
            yield from pieces(dataset, records, places[records])
        for span in part.spans:
            covered = range(first, first := first + (span.records or 0))
            if ((own := places[covered.start : covered.stop]) != SKIP).any():
                yield Piece(span, covered, own)


def pieces(dataset: Dataset, records: Indices, places: Indices) -> Iterator[Piece]:
    """What to read for some records, which ascend, to bring them to their places."""
    for index in range(dataset.locate(int(records[0]))[0], dataset.locate(int(records[-1]))[0] + 1):
        part, first = dataset.parts[index], dataset.bounds[index]
        if part.loose is not None:
            low, high = np.searchsorted(records, dataset.bounds[index : index + 2]).tolist()
            for start in range(low, high, LOOSE_PER_PIECE):
                some = slice(start, min(start + LOOSE_PER_PIECE, high))
                yield _pick(dataset, index, records[some], places[some])
            continue
        edges = np.cumsum([first, *(span.records or 0 for span in part.spans)])
        cuts = np.searchsorted(records, edges)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            covered, some = range(*edges[number : number + 2].tolist()), slice(*cuts[number : number + 2])
            own = np.full(len(covered), SKIP, places.dtype)
            own[records[some] - covered.start] = places[some]
            yield Piece(part.spans[number], covered, own)


def _pick(dataset: Dataset, index: int, records: Indices, places: Indices | range) -> Piece:
    part, offsets = dataset.parts[index], dataset.facts.get(Fact.OFFSET)
    found = formats()[part.format]
    positions = records.astype(np.int64) - dataset.bounds[index]
    own = None if offsets is None else offsets[dataset.bounds[index] : dataset.bounds[index + 1]]
    span = found.pick(part, positions, own)
    assert span is not None, f"{part.format} says that it is seekable"
    return Piece(span, records, places)
