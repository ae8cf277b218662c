"""Read one span and give its facts."""

from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from dsguard.errors import DsguardError, unexpected
from dsguard.formats.base import Format
from dsguard.inspection.batch import ImageSettings, Inspection, count_batch, states
from dsguard.model.facts import Fact, Facts, join
from dsguard.model.finding import Finding, unchecked
from dsguard.model.parts import Span

# "count" only numbers and measures the records, for planning shards.
type Depth = Literal["count", "quick", "full"]


@dataclass(frozen=True)
class SpanTask:
    span: Span
    depth: Depth
    max_pixels: int
    bulk: bool = False
    # Findings about records that cost an earlier worker its life.
    known: tuple[Finding, ...] = ()


def inspect_span(task: SpanTask) -> Facts:
    span = task.span
    # A worker starts sooner without the packages of the other formats.
    container: Format = import_module(f"dsguard.formats.{span.format}").FORMAT
    quick = task.depth == "quick" or (task.depth == "count" and not container.estimates_sizes)
    reader = container.reader
    settings = ImageSettings(task.max_pixels, quick, task.bulk)
    pieces: list[Facts] = []
    done = 0
    try:
        for batch in reader.read(span, quick):
            if task.depth == "count" or not batch.count:
                pieces.append(count_batch(batch))
            else:
                known = [f.shifted(-done) for f in task.known if f.record in range(done, done + batch.count)]
                pieces.append(Inspection(batch, reader.interpret(span, batch), settings, done).run(known))
            done += batch.count
    except Exception as error:
        reason = error if isinstance(error, DsguardError) else unexpected(error)
        left = None if span.records is None else span.records - done
        pieces.append(unread(left, unchecked(f"could not be read: {reason}")))
    return join(pieces)


def unread(count: int | None, why: Finding) -> Facts:
    """The facts of records that were not reached. Without a count, the finding is about the file."""
    if not count:
        return Facts(findings=[why])
    finding = Finding(why.rule, why.severity, why.message, record=0, count=count if count > 1 else None)
    state = states(count, [finding], None)
    return Facts(count, {Fact.STATE: states(count, [finding], state > 0)}, findings=[finding])
