"""Which files go to the quarantine and which entries leave their lists, and which of them must stay."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dsguard import sniff
from dsguard.formats import filenames, loose
from dsguard.formats.list.survey import Layout
from dsguard.model.dataset import Dataset
from dsguard.model.finding import Finding
from dsguard.model.parts import Part
from dsguard.model.report import Report
from dsguard.repair.bounds import Bounds
from dsguard.repair.pairs import Pairs, UnmatchedError
from dsguard.repair.steps import Left

STRAY_CAUSES = ("litter", "not-an-image")


@dataclass
class Removals:
    # Why each file or folder goes, by its real path.
    moves: dict[str, str] = field(default_factory=dict)
    # For each list, the first lines of the entries that go.
    lines: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    mended: set[Finding] = field(default_factory=set)
    left: list[Left] = field(default_factory=list)


@dataclass(frozen=True)
class _Records:
    """A folder or a list, with the real path of each record."""

    part: Part
    paths: list[str]
    # The errors of each bad record.
    bad: dict[int, list[Finding]]

    @property
    def layout(self) -> Layout | None:
        return self.part.layout if isinstance(self.part.layout, Layout) else None

    def groups(self) -> dict[str, list[int]]:
        """The records that must not all go, under the name of what they make up."""
        assert self.part.loose is not None
        labels = self.part.loose.labels
        meaning = self.layout and self.layout.meaning.labels
        # Numbers in a list stay what they are. Those of folders and names come from which are present.
        if labels is None or not self.part.classes or (meaning and not meaning.classes):
            return {"its dataset": list(range(len(self.paths)))} if self.part.batched else {}
        groups = defaultdict(list)
        for record, label in enumerate(np.nan_to_num(labels, nan=-1).astype(int).tolist()):
            if label >= 0:
                groups[f"the class {self.part.classes[label]}"].append(record)
        return groups


def find_removals(report: Report, bounds: Bounds) -> Removals:
    return _Finder(report, bounds).find()


class _Finder:
    def __init__(self, report: Report, bounds: Bounds) -> None:
        self._report, self._bounds, self._pairs = report, bounds, Pairs()
        self._found = Removals()
        errors = defaultdict(list)
        for finding in report.findings:
            if finding.severity == "error" and finding.rule != "list-syntax":
                errors[finding.dataset].append(finding)
        self._sets = [each for d in report.datasets for each in self._records_of(d, errors[d.path])]
        # A bad image and the files that go with it, which move together or not at all.
        self._samples: dict[str, dict[str, str]] = {}

    def _records_of(self, dataset: Dataset, errors: list[Finding]) -> Iterator[_Records]:
        bad: dict[int, dict[int, list[Finding]]] = defaultdict(lambda: defaultdict(list))
        for finding in errors:
            for index, record in map(dataset.locate, finding.records):
                bad[index][record].append(finding)
        for index, part in enumerate(dataset.parts):
            if part.loose is not None:
                paths = loose.paths(part.loose.root, part.loose.names)
                yield _Records(part, list(map(self._bounds.located, paths)), dict(bad[index]))

    def find(self) -> Removals:
        folders = self._tool_folders()
        for records in self._sets:
            for record, errors in records.bad.items():
                if not records.paths[record].startswith(folders):
                    self._consider(records, records.paths[record], errors)
        spared = self._spare_the_last(folders)
        for sample in self._samples.values():
            self._found.moves |= {path: why for path, why in sample.items() if path not in self._found.moves}
        self._strays(folders)
        for records in self._sets:
            self._settle(records, spared, folders)
        return self._found

    def _leave(self, path: str, reason: str) -> None:
        self._found.left.append(Left(self._bounds.relative(path), reason))

    def _tool_folders(self) -> tuple[str, ...]:
        """Move the folders that a tool left among the classes. Returns the prefixes of their files."""
        for finding in self._report.findings:
            if finding.cause == "hidden-class" and finding.file and os.path.isdir(finding.file):
                path = self._bounds.located(finding.file)
                if not filenames.is_tool_litter(os.path.basename(path)):
                    self._leave(path, "is a hidden folder that may be in use; move it away yourself")
                elif objection := self._bounds.objection(path):
                    self._leave(path, objection)
                else:
                    self._found.moves[path] = "a tool's folder, which loaders count as a class"
                    self._found.mended.add(finding)
        return tuple(f"{path}/" for path in self._found.moves)

    def _consider(self, records: _Records, path: str, errors: list[Finding]) -> None:
        if records.layout:
            # Its line goes in any case. The file follows only for a fault of its own, and if we may move it.
            errors = [error for error in errors if error.rule.startswith(("image-", "stray-"))]
            if not errors or records.part.immovable or self._bounds.objection(path):
                return
        if objection := self._bounds.objection(path):
            self._leave(path, objection)
            return
        classes_in = (
            os.path.realpath(records.part.path) if records.part.classes and not records.layout else None
        )
        try:
            partners = self._pairs.partners(path, classes_in)
        except UnmatchedError as folder:
            self._leave(path, f"seems to be half of a pair with a file in {folder}; move both yourself")
            return
        if beyond := next(filter(self._bounds.objection, partners), None):
            common = os.path.commonpath([path, beyond])
            self._leave(path, f"is half of a pair with {beyond}; fix {common} to move both")
            return
        goes_with = f"goes with {self._bounds.relative(path)}"
        self._samples[path] = {path: f"{errors[0].rule}: {errors[0].message}"} | dict.fromkeys(
            partners, goes_with
        )

    def _spare_the_last(self, folders: tuple[str, ...]) -> set[str]:
        """Keep the files without which a class or a dataset would be empty. Returns their paths."""
        going = {path for sample in self._samples.values() for path in sample}
        spared: dict[str, str] = {}
        for records in self._sets:
            if records.layout and records.layout.rooting:
                spared |= dict.fromkeys(records.paths, "")
            elif records.bad or not going.isdisjoint(records.paths):
                for name, members in records.groups().items():
                    if all(member in records.bad or records.paths[member] in going for member in members):
                        reason = f"would leave {name} empty; replace or remove it yourself"
                        spared |= {records.paths[member]: reason for member in members}
        self._samples = {path: s for path, s in self._samples.items() if spared.keys().isdisjoint(s)}
        for path, reason in spared.items():
            if reason and not path.startswith(folders):
                self._leave(path, reason)
        self._keep_folders_filled()
        return set(spared)

    def _keep_folders_filled(self) -> None:
        """Where there are lists, images may still lie in class folders that the scan did not see as such."""
        if not any(records.layout for records in self._sets):
            return
        going = {path for sample in self._samples.values() for path in sample if not filenames.litter(path)}
        for folder in sorted({os.path.dirname(path) for path in going}):
            last = {os.path.join(folder, name) for name in os.listdir(folder) if sniff.encoding_named(name)}
            if last and last <= going:
                self._samples = {path: s for path, s in self._samples.items() if last.isdisjoint(s)}
                self._leave(folder, "keeps its bad images, since it has no others and may be a class")

    def _strays(self, folders: tuple[str, ...]) -> None:
        named = {path for records in self._sets for path in records.paths}
        of_files = {None, *(d.path for d in self._report.datasets if d.parts[0].loose is not None)}
        for finding in self._report.findings:
            if finding.cause in STRAY_CAUSES and finding.file and finding.dataset in of_files:
                path = self._bounds.located(finding.file)
                if path not in named and not path.startswith(folders) and not self._bounds.objection(path):
                    self._found.moves.setdefault(path, f"{finding.rule}: {finding.message}")
                    self._found.mended.add(finding)

    def _settle(self, records: _Records, spared: set[str], folders: tuple[str, ...]) -> None:
        """Take out of a list its bad entries and those whose files move, and note the errors that end."""
        moves, layout = self._found.moves, records.layout
        gone = {
            record for record, path in enumerate(records.paths) if path in moves or path.startswith(folders)
        }
        if layout and not self._bounds.objection(records.part.path):
            gone |= {record for record in records.bad if records.paths[record] not in spared}
            self._found.lines[records.part.path].update(layout.lines[sorted(gone)].tolist())
        staying = {error for record, errors in records.bad.items() if record not in gone for error in errors}
        self._found.mended |= {error for errors in records.bad.values() for error in errors} - staying
