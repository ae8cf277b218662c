"""What the terminal and the page both say: the verdict, and the findings grouped by rule."""

from dataclasses import dataclass

from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.report import Report
from dsguard.text import plural

SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Group:
    severity: str
    rule: str
    findings: list[Finding]

    @property
    def extent(self) -> str:
        records = sum(len(finding.records) for finding in self.findings)
        if all(finding.record is not None for finding in self.findings):
            return plural(records, "record")
        return plural(len(self.findings), "finding")

    @property
    def fixes(self) -> list[str]:
        return list(dict.fromkeys(finding.fix for finding in self.findings if finding.fix))

    def examples(self, most: int) -> list[Finding]:
        """The first of each kind in each dataset come first, so that a flood of one hides no other."""
        kinds: dict[object, Finding] = {}
        for finding in self.findings:
            kinds.setdefault((finding.dataset, finding.cause), finding)
        chosen = {id(finding): finding for finding in [*kinds.values(), *self.findings[:most]]}
        return list(chosen.values())[:most]


def groups(report: Report) -> list[Group]:
    by_rule: dict[tuple[str, str], list[Finding]] = {}
    for finding in report.findings:
        by_rule.setdefault((finding.severity, finding.rule), []).append(finding)
    ordered = sorted(by_rule, key=lambda key: (SEVERITIES.index(key[0]), key[1] != UNCHECKED))
    return [Group(severity, rule, by_rule[severity, rule]) for severity, rule in ordered]


def place(finding: Finding) -> str:
    where = finding.file or finding.dataset or ""
    if finding.array:
        where += f":{finding.array}"
    records = finding.records
    if not records or (finding.key and where.endswith(finding.key) and len(records) == 1):
        return where
    if len(records) > 1:
        return f"{where} records {records[0]}-{records[-1]}"
    named = finding.key is not None and finding.key != str(finding.record)
    return f"{where} record {finding.record}" + (f" (key {finding.key})" if named else "")


def verdict(report: Report) -> tuple[str, str]:
    """One word, and the sentence that backs it."""
    word = {0: "OK", 1: "FAILED", 3: "UNFINISHED"}[report.exit_code]
    levels = [finding.severity for finding in report.findings]
    counts = [plural(levels.count(level), level) for level in SEVERITIES if level in levels]
    checked, records = (sum(getattr(d, name) for d in report.datasets) for name in ("checked", "records"))
    extent = plural(records, "record") if checked == records else f"{checked:,} of {records:,} records"
    done = "Looked quickly at" if report.options.quick else "Checked"
    cached = f", {report.cached:,} of them from the cache" if report.cached else ""
    rest = "" if report.complete else " Some data could not be checked."
    return word, f"{', '.join(counts) or 'no findings'}. {done} {extent}{cached}.{rest}"
