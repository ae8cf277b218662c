"""One thing that is wrong, and where."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

# A latent finding harms only some frameworks. It is left out unless --for names one that fails on its cause.
type Severity = Literal["error", "warning", "note", "latent"]

UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True)
class Finding:
    """`message` says what is wrong in lower case, without the place: the other fields hold that.

    `record` counts from the start of whatever holds the finding (a batch, a part, in the end the
    dataset) and `count` makes it a run of records. The scan fills in `dataset`, `file` and `key`
    where they are empty, and the rule fills in `fix`. `cause` is a stable word for the kind of
    fault within the rule, by which frameworks judge it.
    """

    rule: str
    severity: Severity
    message: str
    dataset: str | None = None
    file: str | None = None
    record: int | None = None
    key: str | None = None
    array: str | None = None
    offset: int | None = None
    count: int | None = None
    fix: str | None = None
    cause: str | None = None
    # For a repeat: the dataset and record of the copy that it repeats.
    twin: tuple[str, int] | None = None

    @property
    def records(self) -> range:
        """The records that this finding is about; none for a finding about a whole file."""
        return range(0) if self.record is None else range(self.record, self.record + (self.count or 1))

    def shifted(self, by: int) -> Finding:
        return self if self.record is None or not by else replace(self, record=self.record + by)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Join the runs that the edge of a batch has parted, and say only once what is said of a whole array."""
    whole: list[Finding] = []
    latest: dict[Finding, int] = {}
    for finding in findings:
        if finding.record is not None and finding.count is None:
            whole.append(finding)
            continue
        kind = finding if finding.record is None else replace(finding, record=0, count=0)
        earlier = whole[latest[kind]] if kind in latest else None
        if earlier is not None and earlier.records.stop == finding.records.start:
            whole[latest[kind]] = replace(earlier, count=len(earlier.records) + len(finding.records) or None)
        else:
            latest[kind] = len(whole)
            whole.append(finding)
    return whole


def unchecked(message: str, *, record: int | None = None, count: int | None = None) -> Finding:
    return Finding(UNCHECKED, "warning", message, record=record, count=count)


def corrupt(message: str, offset: int | None = None) -> Finding:
    return Finding("container-corrupt", "error", message, offset=offset)
