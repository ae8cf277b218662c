"""What a rule supplies: its check, its remedy, its manual and the crash messages that it prevents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dsguard.model.finding import Finding
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene


@dataclass(frozen=True)
class Symptom:
    """Messages that a run prints, and what lies behind them."""

    # Literal pieces of the messages. Case does not count.
    texts: tuple[str, ...]
    # Most likely first.
    causes: tuple[str, ...]
    # The framework that prints them, if only one does.
    framework: str | None = None
    # The options without which a scan cannot confirm it.
    needs: tuple[str, ...] = ()
    # Other rules that cover some of the causes.
    also: tuple[str, ...] = ()
    # Where to look if the scan is clean. Every symptom that is often not the data has this.
    elsewhere: str | None = None
    # Where the texts are common words: a regular expression that the line must match too, and such a line.
    pattern: str | None = None
    example: str | None = None


@dataclass(frozen=True)
class Rule:
    name: str
    # The manual: one line, then a paragraph each.
    summary: str
    finds: str
    hurts: str
    fix: str
    severity: str
    symptoms: tuple[Symptom, ...] = ()
    # Findings from one dataset's facts, and from all the datasets of a scan.
    check: Callable[[Scene], Iterable[Finding]] | None = None
    compare: Callable[[list[Scene]], Iterable[Finding]] | None = None
    # Weighs a finding of this rule that was made while reading.
    review: Callable[[Scene, Finding], Finding] = Scene.weighed
    remedy: Callable[[Fault], str | None] | None = None
