"""`verify --against`: read the shards and their source afresh, and match them record by record."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsguard import text
from dsguard.errors import RefusedError
from dsguard.formats import formats
from dsguard.formats.base import Schema, Target
from dsguard.manifest import Manifest, Shard
from dsguard.model.columns import Array, Indices, runs
from dsguard.model.dataset import Dataset
from dsguard.model.digests import Digests, digests
from dsguard.model.finding import UNCHECKED, Finding, unchecked
from dsguard.model.options import ShardOptions
from dsguard.scanning.gather import gather
from dsguard.scanning.session import Session
from dsguard.sharding import coverage, targets, trace
from dsguard.sharding.cargo import Cargo, pictures
from dsguard.sharding.feeds import SKIP, Piece
from dsguard.sharding.proof import read_back
from dsguard.sharding.routes import in_source_order
from dsguard.sharding.source import Source, find_splits, is_unreadable

RULE = "source-mismatch"


@dataclass(frozen=True)
class Hashed:
    """Records by their position in the source, each with the hash of its values and its key."""

    records: Indices
    hashes: Digests
    # What is wrong beyond single records.
    problems: list[str]


class Comparison:
    def __init__(self, folder: str, expected: Manifest, against: Sequence[str], session: Session) -> None:
        self._folder, self._expected, self._session = folder, expected, session
        # What the source has and the shards lack, without being wrong.
        self.lacking: list[str] = []
        stored = expected.options
        # The source is to be seen as it was when it was sharded.
        session.options = replace(
            session.options,
            format=stored["format"],
            labels=stored["labels"],
            separate=stored["separate"],
            arrays=tuple(stored["arrays"]),
            exclude=tuple(stored["exclude"]),
            max_pixels=stored["max_pixels"],
            root=session.options.root or stored["root"],
        )
        self._request = ShardOptions(resize=stored["resize"] and tuple(stored["resize"]), drop_bad=True)
        ranks = {os.path.basename(path): rank for rank, path in enumerate(expected.source["paths"])}
        self._against = sorted(against, key=lambda path: ranks.get(os.path.basename(path.rstrip("/")), 0))

    def run(self, spoilt: set[str | None]) -> Iterator[Finding]:
        """Shards with a file among the `spoilt` have their finding already."""
        try:
            found = find_splits(self._against, self._session)
        except RefusedError as error:
            yield self._mismatch(f"cannot have come from this source: {error}")
            return
        self.lacking += coverage.note(coverage.left_at_discovery(found, self._session.options.exclude))
        gather(found, "count", self._session)
        findings = [
            *found.findings,
            *(finding for dataset in found.datasets for finding in dataset.facts.findings),
        ]
        if unread := [finding for finding in findings if finding.rule == UNCHECKED and not finding.records]:
            yield from unread
            return
        # Such damage may hide records, although those that can be counted all match.
        known = {os.path.basename(entry.file) for entry in self._expected.dropped}
        renamed = len(self._expected.source["files"]) == 1 and known
        for finding in (f for f in findings if is_unreadable(f) and not f.records):
            if not renamed and os.path.basename(finding.file or "") not in known:
                yield self._mismatch(f"cannot be all of the source: {finding.file} {finding.message}")
        datasets = {dataset.split: dataset for dataset in found.datasets if dataset.records}
        splits = self._expected.splits
        if len(datasets) == 1 and len({file["split"] for file in self._expected.source["files"]}) == 1:
            # A copy of the source may go by another name.
            datasets = dict.fromkeys(splits, *datasets.values())
        for split in dict.fromkeys([*splits, *datasets]):
            try:
                yield from self._split(split, datasets.get(split), splits.get(split, []), spoilt)
            except RefusedError as error:
                yield self._mismatch(f"cannot have come from this source: {error}")
        if self._request.resize:
            message = "its pixels were resized, so they cannot be proved to be the source's"
            yield replace(unchecked(message), file=self._folder, cause="resized")

    def _mismatch(self, message: str, name: str = "", record: int | None = None, count: int = 1) -> Finding:
        file = os.path.join(self._folder, name).rstrip("/")
        return Finding(RULE, "error", message, file=file, record=record, count=count if count > 1 else None)

    def _split(
        self, split: str | None, dataset: Dataset | None, shards: list[Shard], spoilt: set[str | None]
    ) -> Iterator[Finding]:
        dropped = [e.record for e in self._expected.dropped if e.split == split and e.record is not None]
        total = sum(shard.records for shard in shards) + len(dropped)
        if dataset is None or dataset.records != total:
            named = f" in the split {split}" if split else ""
            have = text.plural(dataset.records if dataset else 0, "record")
            yield self._mismatch(f"accounts for {total:,} records{named}, but the source has {have}")
            return
        if not shards:
            return
        classes = self._expected.split_classes.get(split or "", self._expected.classes)
        if classes != list(dataset.classes):
            yield self._mismatch(
                f"has the classes [{text.some(classes)}], but the source has [{text.some(dataset.classes)}]"
            )
        source = Source(dataset, np.delete(np.arange(total), dropped), [])
        target, cargo = targets.prepare(
            source, formats()[self._expected.format], self._request, self._session
        )
        if cargo.resize and cargo.schema:
            unproved = tuple(pictures(cargo.schema.fields))
            rest = {name: field for name, field in cargo.schema.fields.items() if name not in unproved}
            cargo = replace(cargo, schema=Schema(rest), resize=None, unproved=unproved)
        if cargo.schema and dataset.parts[0].arrays:
            self.lacking.append("A conversion carries only the records, so attributes were not compared.")
        wanted = self._source_hashes(source, cargo)
        seen = np.zeros(total, np.int64)
        whole = [
            s for s in shards if spoilt.isdisjoint(os.path.join(self._folder, name) for name in s.checksums)
        ]
        firsts = dict(
            zip((s.path for s in shards), np.cumsum([0, *(s.records for s in shards)]).tolist(), strict=False)
        )
        tasks = [(self._folder, shard, target, cargo.unproved) for shard in whole]
        results = self._session.pool.insist(
            _hash_shard, tasks.__getitem__, [f"reading {s.path}" for s in whole]
        )
        with self._session.progress("shards", len(whole), "shard") as advance:
            for index, hashed in results:
                yield from self._differences(whole[index], firsts[whole[index].path], hashed, wanted)
                np.add.at(seen, hashed.records, 1)
                advance(1)
        if len(whole) == len(shards) and len(odd := source.kept[seen[source.kept] != 1]):
            yield self._mismatch(f"lacks or repeats {len(odd):,} of the source's records, such as {odd[0]}")

    def _differences(self, shard: Shard, first: int, hashed: Hashed, wanted: Array) -> Iterator[Finding]:
        yield from (self._mismatch(problem, shard.path) for problem in hashed.problems)
        for start, count in runs(hashed.hashes != wanted[hashed.records]):
            message = f"differs from the source's record {hashed.records[start]}"
            yield self._mismatch(message, shard.path, first + start, count)

    def _source_hashes(self, source: Source, cargo: Cargo) -> Digests:
        places = np.full(source.dataset.records, SKIP)
        places[source.kept] = source.kept
        pieces = list(in_source_order(source.dataset, places))
        hashes = np.zeros(len(places), np.uint64)
        actions = [f"reading {piece.span.file}" for piece in pieces]
        with self._session.progress("source", len(pieces), "span") as advance:
            for _, hashed in self._session.pool.insist(
                _hash_source, lambda index: (pieces[index], cargo), actions
            ):
                hashes[hashed.records] = hashed.hashes
                advance(1)
        return hashes


def _hash_source(task: tuple[Piece, Cargo]) -> Hashed:
    piece, cargo = task
    each = [(rows.tags["record"], rows.tags["digest"] + digests(rows.keys)) for rows in piece.load(cargo)]
    return Hashed(np.concatenate([records for records, _ in each]), np.concatenate([h for _, h in each]), [])


def _hash_shard(task: tuple[str, Shard, Target, tuple[str, ...]]) -> Hashed:
    folder, shard, target, unproved = task
    entry = os.path.join(folder, shard.entry)
    records, keys = trace.read(os.path.join(folder, shard.origins))
    hashes = np.concatenate([np.empty(0, np.uint64), *read_back(entry, target, unproved)])
    if len(hashes) != len(records):
        raise RefusedError(f"{shard.path} holds {len(hashes):,} records, not {len(records):,}")
    return Hashed(records, hashes + digests(keys), target.differences(entry))
