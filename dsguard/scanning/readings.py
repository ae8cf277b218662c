"""What is left to read of a part once the cache has had its say, and how the results fit together."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from dsguard import storage
from dsguard.formats import formats
from dsguard.formats.loose import paths
from dsguard.inspection import numbers
from dsguard.inspection.span import Depth
from dsguard.model.columns import Indices
from dsguard.model.digests import Digests, chain
from dsguard.model.facts import Fact, Facts, State, join
from dsguard.model.finding import UNCHECKED, Finding, merged
from dsguard.model.parts import SPAN_BYTES, Loose, Part
from dsguard.scanning.session import Session
from dsguard.scanning.spans import Work

# Few files are cut into this many spans, so that several workers share them, unless spans get too short.
WANTED_SPANS = 64
FEWEST_FILES, MOST_FILES = 128, 2048
SIZE_SAMPLES = 32
STAMPS_PER_TASK = 16_384


class Reading(ABC):
    def __init__(self, part: Part, session: Session) -> None:
        self.part = part
        self.works: list[Work] = []
        # How many records need no reading.
        self.cached = 0
        self._session = session

    @abstractmethod
    def accept(self, index: int, facts: Facts) -> None:
        """Take the result of one of `works`."""

    @abstractmethod
    def finish(self) -> tuple[Part, Facts]:
        """The part with every count filled in, and its facts."""


class SpanReading(Reading):
    """A container is cached span by span, under the stamps of its files."""

    def __init__(self, part: Part, key: object | None, depth: Depth, session: Session) -> None:
        super().__init__(part, session)
        self._key = key and (key, part.name, depth, session.options.max_pixels)
        stored = session.cache.get_all(self._key) if self._key else {}
        self._results: dict[int, Facts] = {int(name): facts for name, facts in stored.items()}
        self._places: list[int] = []
        first: int | None = 0
        for place, span in enumerate(part.spans + (part.side_spans if depth == "full" else ())):
            if first is None or span.records is None or place >= len(part.spans):
                first = records = None
            else:
                records, first = range(first, first + span.records), first + span.records
            if place not in self._results:
                self._places.append(place)
                self.works.append(Work(part, span, records))
            elif place < len(part.spans):
                self.cached += self._results[place].count

    def accept(self, index: int, facts: Facts) -> None:
        place = self._places[index]
        if place >= len(self.part.spans):
            facts = Facts(findings=[_without_records(finding, facts) for finding in facts.findings])
        self._results[place] = facts
        if self._key and not any(finding.rule == UNCHECKED for finding in facts.findings):
            self._session.cache.put(self._key, facts, b"%d" % place)

    def finish(self) -> tuple[Part, Facts]:
        pieces = [self._results.pop(place) for place in sorted(self._results)]
        spans = tuple(
            replace(span, records=f.count) for span, f in zip(self.part.spans, pieces, strict=False)
        )
        facts = join(pieces)
        facts.findings = merged(facts.findings)
        return replace(self.part, spans=spans, records=facts.count), facts


def _without_records(finding: Finding, facts: Facts) -> Finding:
    """The rows of weights and the like are no records, so a finding about them is about the array."""
    if finding.record is None:
        return finding
    return replace(finding, record=None, count=None, array=facts.key(finding.record) or finding.array)


class LooseReading(Reading):
    """Loose files are cached one by one, so that a new file costs the reading of no other."""

    def __init__(self, part: Part, loose: Loose, depth: Depth, session: Session) -> None:
        super().__init__(part, session)
        self._loose = loose
        store = storage.store(loose.root)
        self._key = store.absolute(part.path), loose.root, part.name, depth, session.options.max_pixels
        self._pieces: list[tuple[Indices, Facts]] = []
        missing = np.arange(len(loose.names))
        self._stamps = (
            loose_stamps(loose, session) if session.cache.enabled else np.zeros(len(missing), np.uint64)
        )
        if self._stamps.any():
            if (entries := formats()[part.format].entry_digests(part)) is not None:
                self._stamps = chain([self._stamps, entries]) * (self._stamps != 0)
            missing = self._recall()
        self.cached = len(loose.names) - len(missing)
        if len(missing):
            self._plan(missing)

    def _recall(self) -> Indices:
        """Take what the cache knows, and return the records that it does not."""
        stored = self._session.cache.get_all(self._key)
        if not stored:
            return np.arange(len(self._stamps))
        known = np.concatenate([stamps for stamps, _ in stored.values()])
        order = np.argsort(known)
        places = order[np.searchsorted(known, self._stamps, sorter=order).clip(max=len(known) - 1)]
        hit = (known[places] == self._stamps) & (self._stamps != 0)
        # A file that a list names twice is looked up once, and read for its other places.
        _, firsts = np.unique(np.where(hit, places, -1), return_index=True)
        records = np.sort(firsts[hit[firsts]])
        bounds = np.cumsum([len(stamps) for stamps, _ in stored.values()])
        used = set(np.unique(np.searchsorted(bounds, places[records], side="right")).tolist())
        self._session.cache.forget(
            self._key, [name for index, name in enumerate(stored) if index not in used]
        )
        self._pieces.append((records, join([facts for _, facts in stored.values()]).take(places[records])))
        return np.delete(np.arange(len(self._stamps)), records)

    def _plan(self, records: Indices) -> None:
        sample = self._loose.names[records[:: -(-len(records) // SIZE_SAMPLES)]]
        stamps = storage.store(self._loose.root).stamps(paths(self._loose.root, sample))
        typical = max(int(np.mean([stamp.size if stamp else 0 for stamp in stamps])), 1)
        share = max(len(records) // WANTED_SPANS, FEWEST_FILES)
        step = max(min(SPAN_BYTES // typical, MOST_FILES, share), 1)
        for first in range(0, len(records), step):
            picked = records[first : first + step]
            span = formats()[self.part.format].pick(self.part, picked, None)
            assert span is not None
            self.works.append(Work(self.part, replace(span, nbytes=typical * len(picked)), picked))

    def accept(self, index: int, facts: Facts) -> None:
        records = np.asarray(self.works[index].records)
        # Labels come from the folder or list and may change while the file does not.
        columns = {
            fact: column for fact, column in facts.columns.items() if fact not in (Fact.LABEL, Fact.FORM)
        }
        facts = Facts(facts.count, columns, findings=facts.findings)
        self._pieces.append((records, facts))
        stamps = self._stamps[records] * (facts[Fact.STATE] != State.UNCHECKED)
        if stamps.any():
            self._session.cache.put(self._key, (stamps, facts), xxh3_128_digest(stamps.tobytes()))

    def finish(self) -> tuple[Part, Facts]:
        pieces, self._pieces = sorted((p for p in self._pieces if len(p[0])), key=lambda p: p[0][0]), []
        facts = join([piece for _, piece in pieces])
        if self.cached:
            facts = facts.take(np.argsort(np.concatenate([records for records, _ in pieces])))
        labels = self._loose.labels
        if labels is not None and len(labels):
            lines = numbers.as_lines(labels)
            facts.probes["label"] = numbers.probe(lines, np.isfinite(numbers.peaks(lines)), is_label=True)
            if (single := numbers.single_labels(labels)) is not None:
                facts.columns[Fact.LABEL] = single
        return replace(self.part, records=facts.count), facts


def loose_stamps(loose: Loose, session: Session, *, settled_only: bool = True) -> Digests:
    """A hash of each file's name and stamp; 0 where there is no stamp to rely on."""
    before = session.started if settled_only else None

    def task(index: int) -> tuple[Loose, int | None]:
        names = loose.names[index * STAMPS_PER_TASK : (index + 1) * STAMPS_PER_TASK]
        return Loose(loose.root, names.copy()), before

    count = -(-len(loose.names) // STAMPS_PER_TASK)
    if count <= 1 or storage.is_url(loose.root):
        return _hash_stamps((loose, before))
    results = dict(session.pool.insist(_hash_stamps, task, [f"looking at the files of {loose.root}"] * count))
    return np.concatenate([results[index] for index in range(count)])


def _hash_stamps(task: tuple[Loose, int | None]) -> Digests:
    loose, before = task
    files = paths(loose.root, loose.names)
    hashes = (
        xxh3_64_intdigest(f"{path}\0{stamp.size}\0{stamp.version}".encode(errors="surrogateescape"))
        if stamp and (before is None or stamp.settled < before)
        else 0
        for path, stamp in zip(files, storage.store(loose.root).stamps(files), strict=True)
    )
    return np.fromiter(hashes, np.uint64, len(files))
