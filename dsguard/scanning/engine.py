"""A scan from start to end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dsguard import rules
from dsguard.model.dataset import Dataset
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.options import Options
from dsguard.model.report import Report
from dsguard.rules.labels import without_echoes
from dsguard.scanning import audit
from dsguard.scanning.discover import Discovery, discover
from dsguard.scanning.gather import gather
from dsguard.scanning.resplit import unname_wholes
from dsguard.scanning.session import Session

QUICK_NOTE = "Quick scan: only headers, sizes and indexes were read. Damage inside a record goes unseen."


def run_scan(paths: Sequence[str], session: Session) -> Report:
    options = session.options
    found = discover(paths, session)
    cached = gather(found, "quick" if options.quick else "full", session, find_folds=True)
    unname_wholes(found.datasets)
    findings = [*found.findings, *rules.judge(found.datasets, options)]
    seen = {(finding.rule, finding.file) for finding in findings if finding.record is None}
    findings += [finding for finding in _audit(found, session) if (finding.rule, finding.file) not in seen]
    notes = found.notes + [QUICK_NOTE] * options.quick
    return replace(conclude(found.datasets, findings, options), cached=cached, notes=notes)


def _audit(found: Discovery, session: Session) -> Iterator[Finding]:
    for folder, (manifest, datasets) in found.manifests.items():
        findings = [*audit.wrong_counts(manifest, datasets), *audit.stale_source_lists(folder, manifest)]
        findings += [] if session.options.quick else audit.changed_bytes(folder, manifest, session)
        yield from attributed(findings, datasets)


def attributed(findings: Iterable[Finding], datasets: list[Dataset]) -> Iterator[Finding]:
    """Findings about the files in a folder of shards, each given to the dataset that it lies in."""
    for finding in findings:
        owners = (dataset for dataset in datasets if (finding.file or "").startswith(dataset.path + "/"))
        yield replace(finding, dataset=next(owners, datasets[0]).path)


def conclude(datasets: list[Dataset], findings: list[Finding], options: Options) -> Report:
    """Order the findings, and give each its file, its key and its fix."""
    by_path = {dataset.path: dataset for dataset in datasets}
    ranks = {path: rank for rank, path in enumerate(by_path)}
    kept = without_echoes([finding for finding in findings if finding.rule not in options.ignore])
    kept.sort(key=lambda f: (ranks.get(f.dataset or "", -1), -1 if f.record is None else f.record, f.rule))
    for index, finding in enumerate(kept):
        dataset = by_path.get(finding.dataset or "")
        if dataset is not None and finding.record is not None:
            file, key = dataset.name(finding.record)
            finding = replace(finding, file=finding.file or file, key=finding.key or key)
        kept[index] = replace(finding, fix=finding.fix or rules.remedy(finding, dataset, options))
    return Report(datasets, kept, options, complete=all(finding.rule != UNCHECKED for finding in findings))
