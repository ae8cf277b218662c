"""Prove that a written shard holds exactly the records that were read from the source."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dsguard import manifest
from dsguard.errors import RefusedError, UnfinishedError
from dsguard.formats import formats
from dsguard.formats.base import Block, NotThisFormatError, Slot, Target
from dsguard.model.columns import Blobs, Bytes, index_type
from dsguard.model.digests import Digests
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.parts import Span
from dsguard.sharding.ahead import map_ahead, one_ahead
from dsguard.sharding.rows import Rows, record_digests
from dsguard.storage import disk


class Ledger:
    """What went into a shard, in the order in which it gives its records back. A few bytes for each."""

    def __init__(self, name: str, slot: Slot, source_records: int) -> None:
        self._name, self._first = name, slot.first
        self._count = 0
        self._keys: list[Blobs | int] = []
        self.records = np.empty(slot.records, index_type(source_records))
        self.digests = np.empty(slot.records, np.uint64)
        self.keys: Blobs | None = None

    def enter(self, rows: Rows) -> Block:
        places = np.arange(self._count, min(self._count + len(rows), len(self.records)))
        if not np.array_equal(rows.tags["place"], self._first + places):
            raise self.disproved("its records did not arrive as planned")
        self.records[places], self.digests[places] = rows.tags["record"], rows.tags["digest"]
        self._count += len(rows)
        keys = rows.keys if rows.keys.present.any() else None
        self._keys.append(keys.copy() if keys else len(rows))
        return Block(len(rows), rows.columns, keys)

    def close(self, *, sorted_by_key: bool) -> None:
        if self._count != len(self.records):
            raise self.disproved("some of its records did not arrive")
        if any(isinstance(keys, Blobs) for keys in self._keys):
            self.keys = Blobs.concatenate([Blobs.absent(k) if isinstance(k, int) else k for k in self._keys])
        self._keys = []
        if self.keys and sorted_by_key:
            by_key = np.argsort(np.array(list(map(bytes, self.keys)), object), kind="stable")
            self.records, self.digests, self.keys = (
                self.records[by_key],
                self.digests[by_key],
                self.keys[by_key],
            )

    def disproved(self, reason: str) -> UnfinishedError:
        return UnfinishedError(
            f"{self._name} failed its read-back: {reason}. Nothing was published. "
            "If the same command fails again, this is a bug or a faulty disk."
        )


def prove(entry: str, target: Target, ledger: Ledger, threads: int) -> Iterator[float]:
    """Gives the share of the records that is proved so far."""
    count = 0
    try:
        for written in read_back(entry, target, threads=threads):
            wanted = ledger.digests[count : count + len(written)]
            if len(wrong := count + np.flatnonzero(written[: len(wanted)] != wanted)):
                source = ledger.records[wrong[0]]
                raise ledger.disproved(f"its record {wrong[0]} is not the source's record {source}")
            count += len(written)
            yield count / len(ledger.records)
    except RefusedError as error:
        raise ledger.disproved(str(error)) from None
    if count != len(ledger.records):
        raise ledger.disproved(f"it holds {count:,} records, not {len(ledger.records):,}")
    if differences := target.differences(entry):
        raise ledger.disproved(differences[0])


def checksums_behind(folder: str, proof: Iterator[float], *, evicts: bool) -> dict[str, str]:
    """Of all that is in a folder. Runs the proof and keeps just behind it, so the disk is read once."""
    total = sum(
        os.path.getsize(os.path.join(top, name)) for top, _, names in os.walk(folder) for name in names
    )
    hashed, proved = 0, 0.0

    def trailing(path: str) -> Iterator[Bytes]:
        nonlocal hashed, proved
        start = hashed
        for piece in manifest.pieces(path):
            yield piece
            # Not yet this piece, since pages that are still mapped cannot go, and trying is slow.
            if evicts and hashed > start:
                disk.evict(path, hashed - start)
            hashed += len(piece)
            while proved < min((hashed + manifest.READ_BYTES) / total, 1):
                proved = next(proof, 1)

    sums = {}
    for name in sorted(os.listdir(folder)):
        # Also where the proof missed a file, which has ended it.
        if (checksum := manifest.checksum(os.path.join(folder, name), trailing)) is None:
            raise UnfinishedError(f"a file was missing when {name} was read back. Nothing was published.")
        sums[name] = checksum
    deque(proof, maxlen=0)
    return sums


def read_back(
    entry: str, target: Target, unproved: Sequence[str] = (), threads: int = 1
) -> Iterator[Digests]:
    """The hashes of a shard's records, in lots. Raises RefusedError if the shard is damaged."""
    reader = formats()[target.format].reader

    def span_digests(span: Span) -> Iterator[Digests]:
        for batch in reader.read(span, False):
            _require_whole(batch.findings)
            columns = target.recover(span, batch) if batch.count else {}
            yield record_digests({n: c for n, c in columns.items() if n not in unproved}, batch.count)

    try:
        parts = reader.survey(entry, replace(target.hints, uncut=True))
    except NotThisFormatError:
        raise RefusedError(f"it is not {formats()[target.format].title}") from None
    spans: list[Span] = []
    for part in parts:
        _require_whole(part.findings)
        loose = part.loose and formats()[part.format].pick(part, np.arange(len(part.loose.names)), None)
        spans += [loose] if loose else part.spans
    if len(spans) == 1:
        yield from one_ahead(span_digests(spans[0]))
    else:
        yield from map_ahead(lambda span: list(span_digests(span)), spans, threads)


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
