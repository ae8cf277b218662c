"""How many shards a split gets, and what goes into each. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dsguard import text
from dsguard.errors import RefusedError, UsageError
from dsguard.formats.base import Target
from dsguard.model.columns import Array, Indices
from dsguard.model.options import Options, ShardOptions
from dsguard.sharding import order

MAX_SHARDS = 1_000_000
# After this many counts have failed --max-bytes, the search takes steps of one per cent.
EXACT_TRIES = 500


@dataclass(frozen=True)
class Plan:
    # The source record at each position of the output.
    records: Indices
    # Where each shard starts, then the total.
    bounds: list[int]
    # What decided the number of shards.
    reason: str
    notes: list[str]

    @property
    def shards(self) -> int:
        return len(self.bounds) - 1


@dataclass(frozen=True)
class Candidates:
    """The records of a split that are to be written."""

    kept: Indices
    # These two cover all of the split's records.
    sizes: Array
    labels: Array | None
    # A record as the user knows it.
    describe: Callable[[int], str]


def plan(records: Candidates, target: Target, request: ShardOptions, training: Options) -> Plan:
    kept = records.kept
    sequence = kept[order.permutation(len(kept), request.seed)] if request.shuffle else kept
    labels = None if records.labels is None else records.labels[sequence]
    least, reason = _least_by_count(len(kept), target, request)
    most_bytes = _byte_limit(records, target, request)
    fits = _byte_test(records.sizes[sequence], labels, most_bytes)
    by_bytes = f"--max-bytes {text.size(most_bytes or 0)}"
    readers = training.world_size * max(training.loader_workers, 1)
    if request.shards is not None:
        shards = min(request.shards, len(kept))
        if shards < least or not fits(shards):
            limit = f"{reason}, which needs {least:,}" if shards < least else by_bytes
            raise UsageError(
                f"--shards {request.shards} breaks the limit {limit}. Raise it, or leave it out."
            )
        reason = f"--shards {request.shards}"
    else:
        total = int(records.sizes[kept].sum())
        by_total = -(-total // most_bytes) if most_bytes else 1
        shards = _fewest(max(least, by_total), readers, len(kept), fits)
        reason = by_bytes if by_total > least or shards >= least + readers else reason
        if readers > 1:
            reason += f"; a multiple of the {readers:,} processes that read them"
    if shards > MAX_SHARDS:
        raise UsageError(f"{reason} gives {shards:,} shards; the most is {MAX_SHARDS:,}")
    edges = order.bounds(len(kept), shards)
    sequence = sequence if labels is None else sequence[order.deal(labels, shards)]
    return Plan(sequence, edges.tolist(), reason, _what_remains(np.diff(edges), training))


def _least_by_count(count: int, target: Target, request: ShardOptions) -> tuple[int, str]:
    needs = [(1, "every limit is met by one shard")]
    if request.max_records:
        needs.append((-(-count // request.max_records), f"--max-records {request.max_records:,}"))
    if target.widest_row is not None and target.widest_row[1]:
        name, elements = target.widest_row
        if elements > request.max_elems:
            raise RefusedError(
                f"one row of {name} has {elements:,} elements, over --max-elems {request.max_elems:,}. "
                "A row cannot be split; raise the limit."
            )
        rows = request.max_elems // elements
        needs.append((-(-count // rows), f"--max-elems {request.max_elems:,}, or {rows:,} rows of {name}"))
    return max(needs, key=lambda need: need[0])


def _byte_limit(records: Candidates, target: Target, request: ShardOptions) -> int | None:
    if request.max_bytes is None and (request.max_records or request.shards):
        return None
    limit = request.max_bytes or target.max_bytes
    largest = int(records.kept[records.sizes[records.kept].argmax()])
    if limit is not None and records.sizes[largest] > limit:
        raise RefusedError(
            f"{records.describe(largest)} has {int(records.sizes[largest]):,} bytes, over --max-bytes "
            f"{limit:,}. A record cannot be split; raise the limit."
        )
    return limit


def _byte_test(sizes: Array, labels: Array | None, limit: int | None) -> Callable[[int], bool]:
    if limit is None:
        return lambda shards: True
    if labels is not None:
        by_class = sizes[np.argsort(labels, kind="stable")]
        return lambda shards: bool(np.bincount(np.arange(len(sizes)) % shards, by_class).max() <= limit)
    ends = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return lambda shards: bool(np.diff(ends[order.bounds(len(sizes), shards)]).max() <= limit)


def _fewest(least: int, multiple: int, count: int, fits: Callable[[int], bool]) -> int:
    """Records differ in size, so a count may fit while the next does not. They are tried in turn."""
    shards, tries = least, 0
    while (shards := min(-(-shards // multiple) * multiple, count)) < count and not fits(shards):
        tries += 1
        shards += 1 if tries < EXACT_TRIES else shards // 100 + 1
    return shards


def _what_remains(sizes: Indices, training: Options) -> list[str]:
    """What no choice of equal shards can mend, when they are dealt to processes and workers in turn."""
    ranks, workers, batch = training.world_size, max(training.loader_workers, 1), training.batch_size
    notes = []
    if len(sizes) % (ranks * workers):
        notes.append(f"{text.plural(len(sizes), 'shard')} do not divide among {ranks * workers:,} readers.")
    if batch is None:
        return notes
    if sizes.min() < batch:
        notes.append(
            f"The smallest shard has {sizes.min():,} records, less than a batch of {batch:,}. "
            f"Use a batch of at most {sizes.min():,}, or fewer shards or processes."
        )
    if ranks <= len(sizes):
        shares = np.bincount(np.arange(len(sizes)) % (ranks * workers), sizes, ranks * workers).astype(
            np.int64
        )
        steps = (-(-shares // batch)).reshape(workers, ranks).sum(axis=0)
        if steps.min() != steps.max():
            even = len(set((shares // batch).reshape(workers, ranks).sum(axis=0).tolist())) == 1
            notes.append(
                f"{sizes.sum():,} records cannot give {ranks:,} processes equal steps: "
                f"{np.count_nonzero(steps == steps.max()):,} take {steps.max():,}, and the others fewer. "
                + (
                    f"Dropping the last batch evens them, less {(shares % batch).sum():,} records an epoch."
                    * even
                )
            )
    return [note.strip() for note in notes]
