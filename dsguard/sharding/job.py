"""The work on one split: its plan, and carrying that out."""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dsguard import manifest, storage, text
from dsguard.formats.base import Format, Slot, Target
from dsguard.manifest import Shard
from dsguard.model.columns import Array, Blobs, row_sizes
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact
from dsguard.model.options import ShardOptions
from dsguard.scanning.session import Session
from dsguard.sharding import names, order, targets
from dsguard.sharding.buckets import BucketFile, Lane, bucket_path, scatter
from dsguard.sharding.cargo import Cargo, pictures
from dsguard.sharding.feeds import Merge
from dsguard.sharding.plan import Candidates, Plan, plan
from dsguard.sharding.result import SplitSummary
from dsguard.sharding.routes import Budget, Route, in_source_order
from dsguard.sharding.source import Source, class_labels
from dsguard.sharding.workspace import Workspace
from dsguard.sharding.writing import ShardTask, write_shard
from dsguard.storage import disk

MOST_THREADS = 4
# Records that are compressed again, among new neighbours, may take this much more room.
REPACKED = 1.1
LANE_BYTES = 1 << 30
MOST_LANES_EACH = 4
# A file system that tells its disk about freed blocks waits for each answer.
REMOVALS_IN_FLIGHT = 16


@dataclass
class Job:
    dataset: Dataset
    target: Target
    cargo: Cargo
    plan: Plan
    # Of each source record, as it will be written.
    sizes: Array
    # Without their checksums.
    shards: list[Shard]
    request: ShardOptions
    session: Session
    # See `folds`.
    sample_ceiling: int = 0

    @classmethod
    def prepare(
        cls, source: Source, into: Format, base: str, folder: str, request: ShardOptions, session: Session
    ) -> Job:
        target, cargo = targets.prepare(source, into, request, session)
        sizes = _written_sizes(source, cargo)
        labels = class_labels(source) if request.stratify else None
        planned = plan(
            Candidates(source.kept, sizes, labels, source.describe), target, request, session.options
        )
        shards = []
        for index, records in enumerate(np.diff(planned.bounds).tolist()):
            path = os.path.join(folder, names.shard_name(base, index, planned.shards, target.suffix))
            entry = os.path.join(path, target.inner) if target.inner else path
            origins = os.path.join(manifest.ORIGINS, f"{folder}{folder and '-'}{index:05}")
            shards.append(Shard(path, source.dataset.split, records, entry, origins, {}))
        return cls(source.dataset, target, cargo, planned, sizes, shards, request, session)

    @cached_property
    def nbytes(self) -> list[int]:
        sums = np.add.reduceat(self.sizes[self.plan.records], self.plan.bounds[:-1], dtype=np.int64)
        return [int(total) for total in sums]

    @cached_property
    def _route(self) -> Route:
        local = self.session.options.cluster is None
        budget = Budget.of(self.request.buffer, self.session.pool.size, one_machine=local)
        return Route(self.dataset, self.plan, self.sizes, budget, local)

    @property
    def summary(self) -> SplitSummary:
        part = next(part for part in self.dataset.parts if part.records)
        if self.cargo.schema is None:
            arrays = (array for array in part.arrays if array.per_record)
            per_row = [0 if array.dtype in ("vlen", "string") else array.row_elements for array in arrays]
        else:
            columns = (field.column for field in self.cargo.schema.fields.values())
            per_row = [0 if isinstance(column, Blobs) else column[0].size for column in columns]
        elements = sum(per_row) * self.shards[0].records if all(per_row) else 0
        return SplitSummary(self.dataset.split, part.inferred, self.plan.reason, max(self.nbytes), elements)

    @property
    def notes(self) -> list[str]:
        notes = [*self.target.notes, *self.plan.notes]
        arrays = (array for part in self.dataset.parts for array in part.arrays)
        left = list(dict.fromkeys(array.name for array in arrays if not array.per_record))
        if self.cargo.schema is not None and left:
            notes.append(f"A conversion carries only the records, so these stay behind: {text.some(left)}.")
        return notes

    def space_needed(self, todo: list[int], *, keeps_shards: bool) -> tuple[int, int]:
        """The disk space that these shards keep, and what more they take on the way."""
        payload = sum(self.nbytes[index] for index in todo)
        stored = sum(span.nbytes for part in self.dataset.parts for span in part.spans)
        is_packed_alike = stored and self.cargo.schema is None
        ratio = min(REPACKED * stored / max(sum(self.nbytes), 1), 1) if is_packed_alike else 1
        kept = int(payload * ratio) * keeps_shards
        under_way = int(min(payload, max(self.nbytes) * self._route.budget.workers) * ratio)
        if self._route.way == "buckets":
            # Buckets are freed as their shards finish.
            return kept, payload + under_way - kept
        return kept, 0 if keeps_shards else under_way

    def run(self, todo: list[int], space: Workspace) -> Iterator[tuple[int, dict[str, str]]]:
        """Write these shards, giving the checksums of each as it is finished."""
        route, pool = self._route, self.session.pool
        buckets = self._scatter(todo, space) if route.way == "buckets" else None
        cached = route.files_to_cache
        for path in cached:
            disk.load(path)
        spare = pool.size // min(len(todo), route.budget.workers) if route.one_machine else 1
        threads = min(max(spare, 1), MOST_THREADS)
        # The decoders that a conversion may need do not work side by side.
        readers = min(threads, route.blocks_at_once) if self.cargo.schema is None else 1
        # Two more, which wait for the disk.
        provers = min(threads + 2, route.spans_at_once)

        def task(position: int) -> ShardTask:
            index = todo[position]
            shard = self.shards[index]
            return ShardTask(
                shard,
                Slot(index, self.plan.bounds[index], shard.records, self.nbytes[index], threads),
                route.feeds(index) if buckets is None else [*map(Merge, buckets[index])],
                self.target,
                self.cargo,
                space.folder,
                space.scratch,
                self.dataset.records,
                cached,
                readers,
                provers,
                space.sample_path(shard.path),
                self.sample_ceiling,
            )

        actions = [f"writing {self.shards[index].path}" for index in todo]
        with self.session.progress("writing", sum(self.nbytes[index] for index in todo)) as advance:
            for position, checksums in pool.insist(write_shard, task, actions, most=route.budget.workers):
                index = todo[position]
                yield index, checksums
                if buckets:
                    _remove([file.path for files in buckets[index] for file in files])
                advance(self.nbytes[index])

    def _scatter(self, todo: list[int], space: Workspace) -> dict[int, list[list[BucketFile]]]:
        """For each shard, the files of each of its buckets."""
        route, folder = self._route, os.path.join(space.scratch, "buckets")
        firsts = {index: route.blocks(index)[:-1] for index in todo}
        bounds = np.array([*(first for index in todo for first in firsts[index]), len(self.plan.records)])
        pieces = list(in_source_order(self.dataset, route.places(todo)))
        nbytes = sum(self.nbytes[index] for index in todo)
        # More lanes than workers move the progress bar and make a retry cheap, but multiply the files.
        count = min(route.budget.workers * min(nbytes // LANE_BYTES + 1, MOST_LANES_EACH), len(pieces))
        edges = order.bounds(len(pieces), count)
        spills_after = None if storage.is_url(folder) else route.spills_after(nbytes)
        lane = Lane(0, [], self.cargo, bounds, folder, space.scratch, route.block_bytes, spills_after)

        def task(number: int) -> Lane:
            return replace(lane, number=number, pieces=pieces[edges[number] : edges[number + 1]])

        files = defaultdict(list)
        actions = [f"reading {self.dataset.path}"] * count
        with self.session.progress("shuffling", nbytes) as advance:
            for number, filled in self.session.pool.insist(scatter, task, actions, most=route.budget.workers):
                for bucket in filled:
                    files[bucket].append(BucketFile(bucket_path(folder, bucket, number), bool(spills_after)))
                advance(nbytes // count)
        numbers = iter(range(len(bounds)))
        return {index: [files[next(numbers)] for _ in firsts[index]] for index in todo}


def _remove(paths: list[str]) -> None:
    with ThreadPoolExecutor(REMOVALS_IN_FLIGHT) as threads:
        list(threads.map(storage.store(paths[0]).remove, paths))


def _written_sizes(source: Source, cargo: Cargo) -> Array:
    sizes = source.dataset.facts[Fact.SIZE]
    if cargo.resize is None or cargo.schema is None:
        return sizes
    fields = cargo.schema.fields
    rest = sum(
        int(row_sizes(field.column).max()) for name, field in fields.items() if name not in pictures(fields)
    )
    image = fields[pictures(fields)[0]].column
    most = cargo.resize.most_bytes if isinstance(image, Blobs) else image[0].nbytes
    return np.broadcast_to(np.int64(most + rest), len(sizes))
