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
from dsguard.model.columns import Array, Blobs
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


def write_shard(task: ShardTask) -> dict[str, str]:
    """Returns the checksums of the files that it made."""
    shard, store = task.shard, storage.store(task.folder)
    inner, name = os.path.split(shard.path)
    with store.staging(os.path.join(task.folder, inner).rstrip("/"), task.scratch, durable=True) as stage:
        tags, keys = _write(task, os.path.join(stage, name))
        with ThreadPoolExecutor(1) as helper:
            names = sorted(os.listdir(stage))
            sums = helper.map(manifest.checksum, [os.path.join(stage, name) for name in names])
            _prove(task, os.path.join(stage, os.path.relpath(shard.entry, inner or ".")), tags)
            checksums = {
                os.path.join(inner, name): str(value) for name, value in zip(names, sums, strict=True)
            }
    store.write(os.path.join(task.folder, shard.origins), trace.encode(tags["record"], keys))
    if storage.is_url(task.folder):
        for path, value in checksums.items():
            if manifest.checksum(os.path.join(task.folder, path)) != value:
                raise UnfinishedError(f"{path} did not survive its upload. Run the same command again.")
    return checksums | {shard.origins: str(manifest.checksum(os.path.join(task.folder, shard.origins)))}


def _write(task: ShardTask, path: str) -> tuple[Array, Blobs]:
    """Returns the tags and the keys of the records, in the order in which the shard gives them back."""
    all_tags: list[Array] = []
    all_keys: list[Blobs] = []

    def block(rows: Rows) -> Block:
        all_tags.append(rows.tags)
        all_keys.append(rows.keys.copy())
        return Block(len(rows), rows.columns, rows.keys if rows.keys.present.any() else None)

    arriving = (rows for feed in task.feeds for rows in feed.load(task.cargo))
    task.target.write(
        path, task.slot, map(block, _one_ahead(arriving) if task.slot.threads > 1 else arriving)
    )
    tags, keys = np.concatenate(all_tags), Blobs.concatenate(all_keys)
    if not np.array_equal(tags["place"], np.arange(task.slot.first, task.slot.first + task.slot.records)):
        raise _disproved(task, "its records did not arrive as planned")
    if task.target.sorted_by_key:
        by_key = np.argsort(np.array(list(map(bytes, keys)), object), kind="stable")
        return tags[by_key], keys[by_key]
    return tags, keys


def _one_ahead(arriving: Iterator[Rows]) -> Iterator[Rows]:
    """Read the next rows while the writer is busy with these."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, arriving, None)
        while (rows := upcoming.result()) is not None:
            upcoming = reader.submit(next, arriving, None)
            yield rows


def _prove(task: ShardTask, entry: str, tags: Array) -> None:
    try:
        written = read_back(entry, task.target, threads=task.slot.threads)
    except RefusedError as error:
        raise _disproved(task, str(error)) from None
    if len(written) != len(tags):
        raise _disproved(task, f"it holds {len(written):,} records, not {len(tags):,}")
    if len(wrong := np.flatnonzero(written != tags["digest"])):
        raise _disproved(task, f"its record {wrong[0]} is not the source's record {tags['record'][wrong[0]]}")
    if differences := task.target.differences(entry):
        raise _disproved(task, differences[0])


def _disproved(task: ShardTask, reason: str) -> UnfinishedError:
    return UnfinishedError(
        f"{task.shard.path} failed its read-back: {reason}. Nothing was published. "
        "If the same command fails again, this is a bug or a faulty disk."
    )


def read_back(entry: str, target: Target, unproved: Sequence[str] = (), threads: int = 1) -> Digests:
    """The hash of each record of a shard. Raises RefusedError if the shard is damaged."""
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
        return np.concatenate(
            [np.empty(0, np.uint64), *(h for each in pool.map(span_digests, spans) for h in each)]
        )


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
