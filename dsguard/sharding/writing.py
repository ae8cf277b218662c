"""Write one shard, read it back, and hand it over only if it holds exactly what was read from the source."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from dsguard import manifest, storage
from dsguard.errors import RefusedError, UnfinishedError
from dsguard.formats import formats
from dsguard.formats.base import Block, NotThisFormatError, Slot, Target
from dsguard.manifest import Shard
from dsguard.model.columns import Blobs, index_type
from dsguard.model.digests import Digests
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.parts import Span
from dsguard.sharding import trace
from dsguard.sharding.cargo import Cargo
from dsguard.sharding.feeds import Feed
from dsguard.sharding.rows import Rows, record_digests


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


def write_shard(task: ShardTask) -> dict[str, str]:
    """Returns the checksums of the files that it made."""
    shard, store = task.shard, storage.store(task.folder)
    inner, name = os.path.split(shard.path)
    with store.staging(os.path.join(task.folder, inner).rstrip("/"), task.scratch, durable=True) as stage:
        ledger = _write(task, os.path.join(stage, name))
        with ThreadPoolExecutor(1) as helper:
            names = sorted(os.listdir(stage))
            sums = helper.map(manifest.checksum, [os.path.join(stage, name) for name in names])
            _prove(task, os.path.join(stage, os.path.relpath(shard.entry, inner or ".")), ledger)
            checksums = {
                os.path.join(inner, name): str(value) for name, value in zip(names, sums, strict=True)
            }
    del ledger.digests
    store.write(os.path.join(task.folder, shard.origins), trace.encode(ledger.records, ledger.keys))
    if storage.is_url(task.folder):
        for path, value in checksums.items():
            if manifest.checksum(os.path.join(task.folder, path)) != value:
                raise UnfinishedError(f"{path} did not survive its upload. Run the same command again.")
    return checksums | {shard.origins: str(manifest.checksum(os.path.join(task.folder, shard.origins)))}


class _Ledger:
    """What went into a shard, in the order in which it gives its records back. A few bytes for each."""

    def __init__(self, task: ShardTask) -> None:
        self._task = task
        self._count = 0
        self._keys: list[Blobs | int] = []
        self.records = np.empty(task.slot.records, index_type(task.source_records))
        self.digests = np.empty(task.slot.records, np.uint64)
        self.keys: Blobs | None = None

    def enter(self, rows: Rows) -> Block:
        places = np.arange(self._count, min(self._count + len(rows), len(self.records)))
        if not np.array_equal(rows.tags["place"], self._task.slot.first + places):
            raise _disproved(self._task, "its records did not arrive as planned")
        self.records[places], self.digests[places] = rows.tags["record"], rows.tags["digest"]
        self._count += len(rows)
        keys = rows.keys if rows.keys.present.any() else None
        self._keys.append(keys.copy() if keys else len(rows))
        return Block(len(rows), rows.columns, keys)

    def close(self) -> None:
        if self._count != len(self.records):
            raise _disproved(self._task, "some of its records did not arrive")
        if any(isinstance(keys, Blobs) for keys in self._keys):
            self.keys = Blobs.concatenate([Blobs.absent(k) if isinstance(k, int) else k for k in self._keys])
        self._keys = []
        if self.keys and self._task.target.sorted_by_key:
            by_key = np.argsort(np.array(list(map(bytes, self.keys)), object), kind="stable")
            self.records, self.digests, self.keys = (
                self.records[by_key],
                self.digests[by_key],
                self.keys[by_key],
            )


def _write(task: ShardTask, path: str) -> _Ledger:
    ledger = _Ledger(task)
    arriving = (rows for feed in task.feeds for rows in feed.load(task.cargo))
    blocks = map(ledger.enter, _one_ahead(arriving) if task.slot.threads > 1 else arriving)
    task.target.write(path, task.slot, blocks)
    ledger.close()
    return ledger


def _one_ahead(arriving: Iterator[Rows]) -> Iterator[Rows]:
    """Read the next rows while the writer is busy with these."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, arriving, None)
        while (rows := upcoming.result()) is not None:
            upcoming = reader.submit(next, arriving, None)
            yield rows


def _prove(task: ShardTask, entry: str, ledger: _Ledger) -> None:
    count = 0
    try:
        for written in read_back(entry, task.target, threads=task.slot.threads):
            wanted = ledger.digests[count : count + len(written)]
            if len(wrong := count + np.flatnonzero(written[: len(wanted)] != wanted)):
                source = ledger.records[wrong[0]]
                raise _disproved(task, f"its record {wrong[0]} is not the source's record {source}")
            count += len(written)
    except RefusedError as error:
        raise _disproved(task, str(error)) from None
    if count != task.slot.records:
        raise _disproved(task, f"it holds {count:,} records, not {task.slot.records:,}")
    if differences := task.target.differences(entry):
        raise _disproved(task, differences[0])


def _disproved(task: ShardTask, reason: str) -> UnfinishedError:
    return UnfinishedError(
        f"{task.shard.path} failed its read-back: {reason}. Nothing was published. "
        "If the same command fails again, this is a bug or a faulty disk."
    )


def read_back(
    entry: str, target: Target, unproved: Sequence[str] = (), threads: int = 1
) -> Iterator[Digests]:
    """The hashes of a shard's records, in lots. Raises RefusedError if the shard is damaged."""
    reader = formats()[target.format].reader

    def span_digests(span: Span) -> list[Digests]:
        hashes = []
        for batch in reader.read(span, False):
            _require_whole(batch.findings)
            columns = target.recover(span, batch) if batch.count else {}
            hashes.append(
                record_digests({n: c for n, c in columns.items() if n not in unproved}, batch.count)
            )
        return hashes

    try:
        parts = reader.survey(entry, target.hints)
    except NotThisFormatError:
        raise RefusedError(f"it is not {formats()[target.format].title}") from None
    spans: list[Span] = []
    for part in parts:
        _require_whole(part.findings)
        loose = part.loose and formats()[part.format].pick(part, np.arange(len(part.loose.names)), None)
        spans += [loose] if loose else part.spans
    with ThreadPoolExecutor(threads) as pool:
        for each in pool.map(span_digests, spans):
            yield from each


def _require_whole(findings: Sequence[Finding]) -> None:
    for finding in findings:
        if finding.severity == "error" and finding.rule in (
            "container-corrupt",
            "index-mismatch",
            "count-mismatch",
        ):
            raise RefusedError(finding.message)
        if finding.rule == UNCHECKED and finding.records:
            raise UnfinishedError(finding.message)
