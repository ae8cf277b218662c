"""The result of a scan or a verification."""

import json
from dataclasses import dataclass, field
from typing import Any

from dsguard.errors import UsageError
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact, State
from dsguard.model.finding import Finding
from dsguard.model.options import Options
from dsguard.text import plural

SCHEMA = 1
_FINDING_FIELDS = (
    "rule", "severity", "dataset", "file", "record", "key", "array", "offset", "count", "message", "fix",
)  # fmt: skip


@dataclass
class Report:
    datasets: list[Dataset]
    findings: list[Finding]
    options: Options
    # False when anything was unchecked, even if that rule is ignored.
    complete: bool = True
    # How many records' facts came from the cache.
    cached: int = 0
    # What was and was not done, beyond the findings.
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = f"{plural(len(self.datasets), 'dataset')}, {plural(len(self.findings), 'finding')}"
        return f"<Report: {counts}, exit code {self.exit_code}>"

    @property
    def depth(self) -> str:
        return "quick" if self.options.quick else "full"

    @property
    def failing(self) -> list[Finding]:
        """The findings that reach `fail_on`."""
        levels = {"error", self.options.fail_on}
        return [finding for finding in self.findings if finding.severity in levels]

    @property
    def exit_code(self) -> int:
        return 1 if self.failing else 0 if self.complete else 3

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def bad_records(self, dataset: str | None = None) -> list[int]:
        """Positions of the records with an error of their own. Name the dataset by its path or split."""
        return sorted({record for finding in self._errors(dataset) for record in finding.records})

    def good_records(self, dataset: str | None = None) -> list[int]:
        """The positions that were checked and have no error, as `torch.utils.data.Subset` takes them."""
        good = self._only(dataset).facts[Fact.STATE] != State.UNCHECKED
        good[self.bad_records(dataset)] = False
        positions: list[int] = good.nonzero()[0].tolist()
        return positions

    def bad_keys(self, dataset: str | None = None) -> set[str]:
        """The bad records' own names: relative paths, LMDB keys, index ids or sample keys."""
        return {finding.key for finding in self._errors(dataset) if finding.key is not None}

    def bad_paths(self) -> list[str]:
        """Files with damage or a bad record in them, each once."""
        errors = (finding for finding in self.findings if finding.severity == "error")
        damaged = (f for f in errors if f.record is not None or f.rule == "container-corrupt")
        return list(dict.fromkeys(f.file for f in damaged if f.file and f.rule != "file-missing"))

    def _errors(self, dataset: str | None) -> list[Finding]:
        path = self._only(dataset).path
        return [f for f in self.findings if f.dataset == path and f.severity == "error" and f.records]

    def _only(self, name: str | None) -> Dataset:
        matches = [found for found in self.datasets if name in (None, found.path, found.split)]
        if len(matches) != 1:
            paths = ", ".join(found.path for found in self.datasets)
            raise UsageError(f"name one of the report's datasets by its path or split: {paths}")
        return matches[0]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "ok": self.ok,
            "complete": self.complete,
            "depth": self.depth,
            "cached": self.cached,
            "notes": self.notes,
            "datasets": [
                {
                    "path": dataset.path,
                    "format": dataset.format,
                    "split": dataset.split,
                    "records": dataset.records,
                    "checked": dataset.checked,
                    "files": [part.path for part in dataset.parts],
                    "inferred": dataset.parts[0].inferred,
                }
                for dataset in self.datasets
            ],
            "findings": [{name: getattr(f, name) for name in _FINDING_FIELDS} for f in self.findings],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
