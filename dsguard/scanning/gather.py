"""The one pass over the data, which gives every dataset its facts."""

from dataclasses import replace
from itertools import accumulate

from dsguard import images
from dsguard.inspection.span import Depth, SpanTask, unread
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Facts, join
from dsguard.model.finding import unchecked
from dsguard.model.parts import Part
from dsguard.scanning.discover import Discovery
from dsguard.scanning.readings import LooseReading, Reading, SpanReading
from dsguard.scanning.resplit import folds_apart
from dsguard.scanning.session import Session
from dsguard.scanning.spans import Work, run_spans
from dsguard.scanning.survey import stamps_of


def gather(found: Discovery, depth: Depth, session: Session, *, find_folds: bool = False) -> int:
    """Fill in the datasets' facts. Returns how many records came from the cache."""
    readings = [
        [_reading(part, found, depth, session) for part in dataset.parts] for dataset in found.datasets
    ]
    owners = [
        (reading, index) for each in readings for reading in each for index in range(len(reading.works))
    ]
    works = [reading.works[index] for reading, index in owners]
    bulk = _is_bulk(works, session)
    with session.progress("reading", sum(work.span.nbytes for work in works)) as advance:
        results = run_spans(
            works, lambda span: SpanTask(span, depth, session.options.max_pixels, bulk), session.pool
        )
        for position, facts in results:
            reading, index = owners[position]
            reading.accept(index, facts)
            advance(works[position].span.nbytes)
    changed = changed_files(found)
    read = {
        dataset: [reading.finish() for reading in each]
        for dataset, each in zip(found.datasets, readings, strict=True)
    }
    if find_folds:
        read = folds_apart(read)
        found.datasets = list(read)
    for dataset, finished in read.items():
        _merge(dataset, finished, changed)
    return sum(reading.cached for each in readings for reading in each)


def changed_files(found: Discovery) -> set[str]:
    """The paths of the parts whose files are no longer as they were when surveyed."""
    now = stamps_of(dict.fromkeys(file for each in found.surveyed.values() for file in each.stamps))
    return {path for path, each in found.surveyed.items() if not each.stamps.items() <= now.items()}


def _reading(part: Part, found: Discovery, depth: Depth, session: Session) -> Reading:
    if part.loose is not None:
        return LooseReading(part, part.loose, depth, session)
    surveyed = found.surveyed.get(part.path)
    return SpanReading(part, surveyed and surveyed.key, depth, session)


def _is_bulk(works: list[Work], session: Session) -> bool:
    """Whether each worker gets enough to repay loading the JPEG kernel."""
    share = max(
        sum(work.span.nbytes for work in works) / images.BULK_BYTES,
        sum(work.span.records or work.span.nbytes >> 12 for work in works) / images.BULK_RECORDS,
    )
    return share >= 1 and share >= session.pool.size


def _void(part: Part, facts: Facts) -> tuple[Part, Facts]:
    """Pieces of two versions of a file look like damage, so nothing that was read of it counts."""
    why = unchecked("changed while it was read; scan it again when it is at rest")
    # About the file, since `shard` and `verify` go on past records that are merely unchecked.
    return replace(part, findings=()), replace(unread(facts.count, why), findings=[why])


def _merge(dataset: Dataset, finished: list[tuple[Part, Facts]], changed: set[str]) -> None:
    finished = [_void(part, facts) if part.path in changed else (part, facts) for part, facts in finished]
    for part, facts in finished:
        facts.findings[:0] = part.findings
        facts.findings = [
            finding if finding.file or finding.record is not None else replace(finding, file=part.path)
            for finding in facts.findings
        ]
    dataset.parts = [part for part, _ in finished]
    dataset.bounds = [0, *accumulate(facts.count for _, facts in finished)]
    dataset.facts = join([dataset.facts, *(facts for _, facts in finished)])
