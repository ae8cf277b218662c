"""One dataset as the rules see it, and the ways to make findings about it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dsguard.errors import UsageError
from dsguard.frameworks import frameworks
from dsguard.frameworks.base import Framework, Verdict
from dsguard.model.columns import Array, Mask
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact, Facts, State
from dsguard.model.finding import UNCHECKED, Finding, Severity
from dsguard.model.options import Options
from dsguard.model.parts import ArrayInfo, Part
from dsguard.model.splits import is_held_out
from dsguard.rules.census import Census

# Beyond this many, the warnings or notes of one kind in one dataset become a single finding.
MOST_LISTED = 1000

_ANY = Framework()


def framework_of(options: Options) -> Framework:
    if options.framework is not None and options.framework not in frameworks():
        raise UsageError(f"--for takes one of {', '.join(frameworks())}, not {options.framework!r}")
    return frameworks().get(options.framework or "", _ANY)


def row_arrays(part: Part) -> list[ArrayInfo]:
    return [array for array in part.arrays if array.per_record]


@dataclass(frozen=True)
class Scene:
    dataset: Dataset
    options: Options
    # The datasets that it may be compared with, itself included.
    family: list[Dataset]
    in_full: Collection[str] = ()

    @property
    def facts(self) -> Facts:
        return self.dataset.facts

    @property
    def held_out(self) -> bool:
        return is_held_out(self.dataset.split)

    @cached_property
    def framework(self) -> Framework:
        return framework_of(self.options)

    @cached_property
    def fine(self) -> Mask:
        return np.asarray(self.facts[Fact.STATE] == State.FINE)

    @cached_property
    def labels(self) -> Census:
        return Census.of(self.facts.get(Fact.LABEL))

    @cached_property
    def counted(self) -> bool:
        """Whether loaders draw batches from it, and the number of its records is known."""
        whole = [finding for finding in self.facts.findings if finding.record is None]
        unread = any(finding.rule == UNCHECKED for finding in whole)
        ruined = not self.dataset.records and any(finding.severity == "error" for finding in whole)
        return self.dataset.batched and not unread and not ruined

    def has(self, trait: str) -> bool:
        return trait in self.dataset.parts[0].traits

    def verdict(self, cause: str | None) -> Verdict | None:
        return self.framework.verdict(cause, self.dataset)

    def finding(self, rule: str, severity: Severity, message: str, **place: Any) -> Finding:
        """A finding with the severity that it has without --for, weighed by its `cause`."""
        return self.weighed(Finding(rule, severity, message, self.dataset.path, **place))

    def weighed(self, finding: Finding, cause: str | None = None) -> Finding:
        verdict = self.verdict(cause or finding.cause)
        if verdict is None:
            return finding
        message = f"{finding.message}; {self.framework.title} {verdict.effect}"
        return replace(finding, severity=verdict.severity, message=message)

    def listed(
        self,
        summary: Finding,
        mask: Mask,
        values: Array,
        describe: Callable[[Any], str],
        most: int = MOST_LISTED,
    ) -> Iterator[Finding]:
        """A finding for each marked record, described by its value, or just the summary of a flood.

        Errors are always listed. Neighbours with one value share a finding, unless they are files.
        """
        records = np.flatnonzero(mask)
        values = values[records]
        starts = np.ones(len(records), bool)
        if self.dataset.parts[0].loose is None:
            starts[1:] = (np.diff(records) > 1) | (values[1:] != values[:-1])
            starts |= np.isin(records, self.dataset.bounds)
        weighed = self.weighed(summary)
        if (
            np.count_nonzero(starts) > most
            and weighed.severity != "error"
            and summary.rule not in self.in_full
        ):
            yield replace(weighed, message=f"{weighed.message} (the first is {self.name(int(records[0]))})")
            return
        suffix = weighed.message.removeprefix(summary.message)
        messages = {value: describe(value) + suffix for value in np.unique(values).tolist()}
        counts = np.diff(np.flatnonzero(starts), append=len(records))
        for record, value, count in zip(
            records[starts].tolist(), values[starts].tolist(), counts.tolist(), strict=True
        ):
            yield Finding(
                summary.rule, weighed.severity, messages[value], summary.dataset, record=record,
                array=summary.array, count=count if count > 1 else None, cause=summary.cause,
            )  # fmt: skip

    def summary(
        self, rule: str, severity: Severity, message: str, cause: str, array: str | None = None
    ) -> Finding:
        """What `listed` starts from. It is not weighed yet."""
        return Finding(rule, severity, message, self.dataset.path, array=array, cause=cause)

    def name(self, record: int) -> str:
        index, position = self.dataset.locate(record)
        loose = self.dataset.parts[index].loose
        return loose.names.text(position) if loose else f"record {record:,}"
