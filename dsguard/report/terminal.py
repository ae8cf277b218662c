"""A report as text that fits a screen, however many faults it holds."""

from collections import Counter
from collections.abc import Iterator

from dsguard.model.report import Report
from dsguard.report.groups import Group, groups, place, verdict
from dsguard.text import clipped, plural, printable

MOST_DATASETS = 12
MOST_FIXES = 2
LINES_FOR_EXAMPLES = 18
MOST_EXAMPLES = 4
LONGEST_LINE = 500
STYLES = {
    "error": "1;31", "FAILED": "1;31", "warning": "1;33", "UNFINISHED": "1;33", "OK": "1;32",
    "note": "1;36", "dim": "2", "bold": "1",
}  # fmt: skip

# A line is a run of (text, style).
type Line = list[tuple[str, str]]


def as_text(report: Report, *, colour: bool = False) -> str:
    def paint(words: str, style: str) -> str:
        words = printable(words)
        return f"\x1b[{STYLES[style]}m{words}\x1b[0m" if colour and style else words

    return "\n".join("".join(paint(*piece) for piece in line).rstrip() for line in _lines(report))


def _lines(report: Report) -> Iterator[Line]:
    yield from _datasets(report)
    found = groups(report)
    for group in found:
        yield []
        yield from _group(group, min(max(LINES_FOR_EXAMPLES // len(found), 1), MOST_EXAMPLES))
    yield []
    for note in report.notes:
        yield [(note, "dim")]
    word, sentence = verdict(report)
    yield [(word, word), (f": {sentence}", "")]


def _datasets(report: Report) -> Iterator[Line]:
    errors = Counter(finding.dataset for finding in report.findings if finding.severity == "error")
    shown = report.datasets
    if len(shown) > MOST_DATASETS:
        shown = sorted(shown, key=lambda dataset: not errors[dataset.path])[:MOST_DATASETS]
    rows = [
        (printable(dataset.path), dataset.format, dataset.split or "", plural(dataset.records, "record"))
        for dataset in shown
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for dataset, (path, kind, split, records) in zip(shown, rows, strict=True):
        details = [plural(len(dataset.parts), "file")] if len(dataset.parts) > 1 else []
        details += filter(None, [next((part.inferred for part in dataset.parts if part.inferred), "")])
        yield [
            (path.ljust(widths[0]), "bold"),
            (
                f"  {kind:{widths[1]}}  {split:{widths[2]}}{'  ' * bool(widths[2])}{records:>{widths[3]}}  ",
                "",
            ),
            (clipped("; ".join(details), 80), "dim"),
        ]
    if rest := len(report.datasets) - len(shown):
        yield [(f"and {plural(rest, 'more dataset')}; --json lists them all", "dim")]


def _group(group: Group, most: int) -> Iterator[Line]:
    yield [(f"{group.severity} {group.rule}", group.severity), (f": {group.extent}", "")]
    examples = group.examples(most)
    for finding in examples:
        yield [
            (f"  {clipped(place(finding), LONGEST_LINE)}", "bold"),
            (f": {clipped(finding.message, LONGEST_LINE)}", ""),
        ]
    if rest := len(group.findings) - len(examples):
        yield [(f"  and {rest:,} more; --json lists them all", "dim")]
    fixes = group.fixes
    for fix in fixes[: min(MOST_FIXES, most)]:
        yield [("  fix: ", "dim"), (fix, "")]
    if (rest := len(fixes) - min(MOST_FIXES, most)) > 0:
        yield [(f"  and {plural(rest, 'more fix', 'more fixes')}", "dim")]
