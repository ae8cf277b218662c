"""A report as one web page that needs no network and runs no script."""

from base64 import b64encode
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from dsguard import rules, text
from dsguard.model.facts import Fact
from dsguard.model.finding import Finding
from dsguard.model.report import Report
from dsguard.report.charts import Mix, charts
from dsguard.report.groups import groups, place, verdict
from dsguard.report.thumbnails import thumbnails
from dsguard.storage.base import failing_as_storage
from dsguard.version import __version__

# Together these keep a page under 5 MB, whatever the report holds.
MOST_FINDINGS = 50
MOST_PICTURES = 12
MOST_FIXES = 10
MOST_DATASETS = 500
MOST_CHARTED = 16
LONGEST_TEXT = 400


def write_html(report: Report, path: str) -> None:
    page = as_html(report)
    with failing_as_storage(path):
        Path(path).write_text(page, "utf-8")


def as_html(report: Report) -> str:
    datasets = {dataset.path: dataset for dataset in report.datasets}
    found = groups(report)

    def shown_records(finding: Finding) -> list[tuple[str, int]]:
        dataset = datasets.get(finding.dataset or "")
        if dataset is None or finding.record is None or dataset.facts.get(Fact.HEIGHT) is None:
            return []
        own = dataset.path, finding.record
        return [own, finding.twin] if finding.twin else [own] * finding.rule.startswith("image-")

    def name(record: tuple[str, int]) -> str:
        file, key = datasets[record[0]].name(record[1])
        return place(Finding("", "note", "", file=file, record=record[1], key=key))

    pictured = [[(f, shown_records(f)) for f in group.examples(MOST_PICTURES)] for group in found]
    wanted = (record for each in pictured for _, records in each for record in records)
    pictures = thumbnails(((datasets[path], record) for path, record in wanted), report.options)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "shown": lambda value: text.clipped(text.printable(str(value)), LONGEST_TEXT),
        "number": "{:,}".format,
        "place": place,
        "name": name,
        "base64": lambda data: b64encode(data).decode(),
    }
    environment.tests["mix"] = lambda chart: isinstance(chart, Mix)
    faulty = {finding.dataset for finding in report.findings}
    by_interest = sorted(report.datasets, key=lambda dataset: dataset.path not in faulty)
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        report=report,
        verdict=verdict(report),
        groups=[
            {
                "group": group,
                "summary": rules.rules()[group.rule].summary,
                "fixes": [
                    text.printable(fix) for fix in group.fixes[:MOST_FIXES] if len(fix) < 10 * LONGEST_TEXT
                ],
                "cards": [(finding, records) for finding, records in each if records],
                "rows": group.examples(MOST_FINDINGS),
            }
            for group, each in zip(found, pictured, strict=True)
        ],
        pictures=pictures,
        datasets=by_interest[:MOST_DATASETS],
        charted=[(dataset, charts(dataset, report.options)) for dataset in by_interest[:MOST_CHARTED]],
        version=__version__,
    )
