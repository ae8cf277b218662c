"""From a scan's findings to steps. This only reads."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dsguard import manifest
from dsguard.errors import RefusedError
from dsguard.formats.list import FORMAT as LIST
from dsguard.formats.list.dialects import PLAIN, Dialect
from dsguard.formats.list.survey import Layout
from dsguard.formats.recordio.index import sibling
from dsguard.formats.recordio.reindex import rebuilt_index
from dsguard.model.dataset import Dataset
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.parts import Part
from dsguard.model.report import Report
from dsguard.repair.bounds import Bounds
from dsguard.repair.lists import cleaned
from dsguard.repair.removals import Removals, find_removals
from dsguard.repair.steps import Left, Step, located

# Causes of list-syntax that a rewrite does away with.
TIDIED = ("utf-16", "bom", "crlf", "blank-line", "tab-separator", "trailing-space", "backslash")


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    remaining: list[Finding] = field(default_factory=list)


def make_plan(report: Report, base: str) -> Plan:
    return _Planner(report, base).plan()


class _Planner:
    def __init__(self, report: Report, base: str) -> None:
        self._report, self._bounds = report, Bounds(base)
        self._plan = Plan()
        self._findings: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in report.findings:
            self._findings[finding.dataset].append(finding)
        self._mended: set[Finding] = set()

    def plan(self) -> Plan:
        removals = find_removals(self._report, self._bounds)
        self._plan.left += removals.left
        self._mended |= removals.mended
        self._clean_lists(removals)
        self._plan.steps += [Step(self._bounds.relative(path), why) for path, why in removals.moves.items()]
        for dataset in self._report.datasets:
            for part in dataset.parts:
                if part.format == "recordio" and part.records:
                    self._reindex(dataset, part)
        self._relist_shards()
        open_findings = (finding for finding in self._report.findings if finding not in self._mended)
        self._plan.remaining = [
            _advised(f) for f in open_findings if f.severity == "error" or f.rule == UNCHECKED
        ]
        return self._plan

    def _write(self, file: str, content: bytes, reason: str) -> bool:
        """Whether this changes the file."""
        step = Step.writing(self._bounds.base, self._bounds.relative(file), content, reason)
        if step.before != step.after:
            self._plan.steps.append(step)
        return step.before != step.after

    def _clean_lists(self, removals: Removals) -> None:
        by_file: dict[str, tuple[Dialect, list[Finding]]] = {}
        for dataset in self._report.datasets:
            for file, dialect in _lists_of(dataset):
                syntax = (
                    f for f in self._findings[dataset.path] if f.rule == "list-syntax" and f.cause in TIDIED
                )
                by_file.setdefault(file, (dialect, []))[1].extend(syntax)
        # Links go first, while what they point at is still as it was checked.
        for file, (dialect, flaws) in sorted(by_file.items(), key=lambda item: not os.path.islink(item[0])):
            if not self._bounds.objection(file):
                causes = {finding.cause or "" for finding in flaws}
                self._write(file, *cleaned(file, dialect, removals.lines.get(file, ()), causes))
                self._mended.update(flaws)

    def _reindex(self, dataset: Dataset, part: Part) -> None:
        index = sibling(part.path, ".idx")
        about = (f for f in self._findings[dataset.path] if f.file in (part.path, index))
        wrong = [f for f in about if f.rule == "index-mismatch" and f.severity != "note"]
        if part.indexed and not wrong:
            return
        try:
            if objection := self._bounds.objection(index):
                raise RefusedError(objection)
            reason = f"rebuilds the {'wrong' if part.indexed else 'missing'} index"
            if self._write(index, rebuilt_index(part.path), reason):
                self._mended.update(wrong)
        except RefusedError as error:
            self._plan.left.append(
                Left(self._bounds.relative(index), str(error).removeprefix(f"{part.path}: "))
            )

    def _relist_shards(self) -> None:
        for finding in self._report.findings:
            if finding.cause == "moved-shards" and finding.file and not self._bounds.is_outside(finding.file):
                file = located(finding.file)
                folder = self._bounds.manifest_above(os.path.dirname(file))
                assert folder is not None
                lists = manifest.source_lists(folder, manifest.load(folder).splits)
                self._write(file, lists[os.path.relpath(file, folder)], "lists the shards where they are now")


def _lists_of(dataset: Dataset) -> Iterator[tuple[str, Dialect]]:
    for part in dataset.parts:
        if isinstance(part.layout, Layout):
            yield part.path, part.layout.dialect
    source = dataset.sources[0]
    # A container may have such a name too, and tidying its "lines" would wreck it.
    is_list = os.path.isfile(source) and all(part.path != source for part in dataset.parts)
    if is_list and dataset.format != LIST.name and source.lower().endswith(LIST.maybe_suffixes):
        yield source, PLAIN


def _advised(finding: Finding) -> Finding:
    """What fix left alone cannot have fix as its remedy."""
    return replace(finding, fix=None) if (finding.fix or "").startswith("dsguard fix") else finding
