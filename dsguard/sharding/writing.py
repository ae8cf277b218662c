"""Write one shard, read it back, and hand it over only if it holds exactly what was read from the source."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from dsguard import manifest, storage
from dsguard.errors import UnfinishedError
from dsguard.formats.base import Slot, Target
from dsguard.manifest import Shard
from dsguard.model.digests import digests, mix
from dsguard.sharding import trace
from dsguard.sharding.ahead import map_ahead, one_ahead
from dsguard.sharding.cargo import Cargo
from dsguard.sharding.feeds import Feed
from dsguard.sharding.proof import Ledger, checksums_behind, prove
from dsguard.sharding.rows import Rows
from dsguard.storage import disk, mapping

SAMPLED = np.dtype([("record", "<i8"), ("digest", "<u8")])


@dataclass(frozen=True)
class ShardTask:
    # All but its checksums.
    shard: Shard
    slot: Slot
    feeds: Sequence[Feed]
    target: Target
    cargo: Cargo
    # Where the paths of `shard` start.
    folder: str
    scratch: str
    source_records: int
    # The source files that lie in the page cache.
    cached: Sequence[str]
    # How many feeds are loaded at once, and how many spans are read back at once.
    readers: int
    provers: int
    # Where the records with a hash up to the ceiling are noted, unless that is 0.
    sample_path: str
    sample_ceiling: int


def write_shard(task: ShardTask) -> dict[str, str]:
    """Returns the checksums of the files that it made."""
    shard, store = task.shard, storage.store(task.folder)
    inner, name = os.path.split(shard.path)
    with store.staging(os.path.join(task.folder, inner).rstrip("/"), task.scratch) as stage:
        is_final = not storage.is_url(task.folder)
        with disk.flushing(stage) if is_final else nullcontext(), mapping.keeping(task.cached):
            ledger = _write(task, os.path.join(stage, name))
        entry = os.path.join(stage, os.path.relpath(shard.entry, inner or "."))
        proof = prove(entry, task.target, ledger, task.provers)
        sums = checksums_behind(stage, proof, evicts=is_final)
    checksums = {os.path.join(inner, name): value for name, value in sums.items()}
    del ledger.digests
    store.write(os.path.join(task.folder, shard.origins), trace.encode(ledger.records, ledger.keys))
    if storage.is_url(task.folder):
        for path, value in checksums.items():
            if manifest.checksum(os.path.join(task.folder, path)) != value:
                raise UnfinishedError(f"{path} did not survive its upload. Run the same command again.")
    return checksums | {shard.origins: str(manifest.checksum(os.path.join(task.folder, shard.origins)))}


def _write(task: ShardTask, path: str) -> Ledger:
    ledger = Ledger(task.shard.path, task.slot, task.source_records)
    arriving = _sampling(task, _arriving(task)) if task.sample_ceiling else _arriving(task)
    task.target.write(path, task.slot, map(ledger.enter, arriving))
    ledger.close(sorted_by_key=task.target.sorted_by_key)
    return ledger


def _sampling(task: ShardTask, arriving: Iterator[Rows]) -> Iterator[Rows]:
    sample = bytearray()
    for rows in arriving:
        # Unlike the hashes of the proof these leave out the names, which may hold the split: x_train, x_val.
        columns = task.target.unnumbered(rows.columns).values()
        hashes = sum((mix(digests(column)) for column in columns), np.zeros(len(rows), np.uint64))
        chosen = hashes <= np.uint64(task.sample_ceiling)
        sample += np.rec.fromarrays([rows.tags["record"][chosen], hashes[chosen]], SAMPLED).tobytes()
        yield rows
    storage.store(task.sample_path).write(task.sample_path, bytes(sample))


def _arriving(task: ShardTask) -> Iterator[Rows]:
    if task.readers > 1:
        return map_ahead(lambda feed: list(feed.load(task.cargo)), task.feeds, task.readers)
    return one_ahead(rows for feed in task.feeds for rows in feed.load(task.cargo))
