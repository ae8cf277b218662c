"""Run spans in workers. A span whose worker is lost is narrowed down until one record takes the blame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsguard.formats import formats
from dsguard.inspection.span import SpanTask, inspect_span, unread
from dsguard.model.columns import Indices
from dsguard.model.facts import Facts, join
from dsguard.model.finding import Finding, unchecked
from dsguard.model.parts import Part, Span
from dsguard.scanning.survey import lost_reader
from dsguard.workers import Lost, Pool


@dataclass(frozen=True)
class Work:
    part: Part
    span: Span
    # Which of the part's records it covers, where that is known before reading.
    records: Indices | range | None


def run_spans(
    works: Sequence[Work], task_for: Callable[[Span], SpanTask], pool: Pool
) -> Iterator[tuple[int, Facts]]:
    """Each work's position and facts, as they finish."""
    lost = {}
    for position, outcome in pool.map(inspect_span, (task_for(work.span) for work in works)):
        if isinstance(outcome, Lost):
            lost[position] = outcome
        else:
            yield position, outcome
    for position, outcome in sorted(lost.items()):
        yield position, _recover(works[position], task_for(works[position].span), outcome, pool)


def _recover(work: Work, task: SpanTask, lost: Lost, pool: Pool) -> Facts:
    # One death may be bad luck, so it takes two in the same place. A hang is too slow to repeat.
    previous: Lost | None = None
    while True:
        if lost.fate == "hung" or (previous is not None and previous.record == lost.record):
            if lost.record is None or lost.record in {finding.record for finding in task.known}:
                return _halve(work, task, lost, pool)
            task, previous = replace(task, known=(*task.known, _blame(lost))), None
        else:
            previous = lost
        ((_, outcome),) = pool.map(inspect_span, [task])
        if not isinstance(outcome, Lost):
            return outcome
        lost = outcome


def _blame(lost: Lost) -> Finding:
    if lost.fate == "crashed":
        return Finding(
            "image-undecodable", "error", f"its decoder {lost.how}", record=lost.record, cause="crash"
        )
    return unchecked(f"its decoder {lost.how}", record=lost.record)


def _halve(work: Work, task: SpanTask, lost: Lost, pool: Pool) -> Facts:
    """The container's reader died, which names no record. Read half as many at a time."""
    if work.records is not None and len(work.records) > 1 and lost.fate == "crashed":
        halves = np.array_split(np.asarray(work.records), 2)
        spans = [formats()[work.part.format].pick(work.part, half, None) for half in halves]
        works = [Work(work.part, span, half) for span, half in zip(spans, halves, strict=True) if span]
        if len(works) == len(halves):
            results = dict(run_spans(works, lambda span: replace(task, span=span, known=()), pool))
            return join([results[0], results[1]])
    return unread(work.span.records, lost_reader(lost))
