"""Mend what can be mended in place, without deleting or re-encoding anything, and take it back."""

import os
from dataclasses import dataclass, field, replace
from typing import Literal

from dsguard import scanning, storage
from dsguard.errors import UsageError
from dsguard.model.finding import Finding
from dsguard.model.options import Options
from dsguard.repair.journal import Journal
from dsguard.repair.plan import make_plan
from dsguard.repair.quarantine import Place
from dsguard.repair.steps import Left, Step
from dsguard.scanning.paths import normalise


@dataclass(frozen=True)
class FixResult:
    mode: Literal["plan", "apply", "undo"]
    # The folder that the paths of steps start from.
    base: str
    quarantine: str
    steps: list[Step]
    # What was left as it is on purpose.
    left: list[Left] = field(default_factory=list)
    # The errors that are still there once the steps are taken, and whatever could not be checked.
    remaining: list[Finding] = field(default_factory=list)
    complete: bool = True
    # Whether an earlier --apply had stopped half way.
    interrupted: bool = False

    @property
    def exit_code(self) -> int:
        if any(finding.severity == "error" for finding in self.remaining):
            return 1
        return 0 if self.complete else 3


def fix(path: str, options: Options, *, apply: bool, undo: bool) -> FixResult:
    """Plan the repairs of the datasets under a path; or carry them out, or undo all that were."""
    if apply and undo:
        raise UsageError("--apply and --undo do opposite things; choose one")
    path = normalise(path)
    if storage.is_url(path):
        raise UsageError(
            f"{path}: fix works on local files only; `dsguard shard --drop-bad` makes a clean copy of a URL"
        )
    place = Place.of(path)
    with place.locked():
        earlier = place.existing_quarantine()
        journal = Journal(place.base, earlier) if earlier else None
        if undo:
            return _undo(path, place, journal)
        interrupted = journal is not None and journal.is_interrupted
        if journal and apply:
            # Starting over gives the very result of a run that was not interrupted.
            journal.roll_back_interrupted()
        report = scanning.scan([path], replace(options, quick=False))
        plan = make_plan(report, place.base)
        quarantine = earlier or (place.new_quarantine(report.datasets) if plan.steps else "")
        if apply and plan.steps:
            Journal(place.base, quarantine).apply(plan.steps)
    mode: Literal["plan", "apply"] = "apply" if apply else "plan"
    return FixResult(
        mode, place.base, quarantine, plan.steps, plan.left, plan.remaining, report.complete, interrupted
    )


def _undo(path: str, place: Place, journal: Journal | None) -> FixResult:
    if journal is None:
        if not os.path.lexists(path):
            raise UsageError(f"{path}: no such file or folder")
        return FixResult("undo", place.base, "", [])
    undone, left = journal.undo()
    return FixResult("undo", place.base, journal.folder, undone, left, complete=not left)
