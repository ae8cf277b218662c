"""What is to be sharded: one sequence of records for each split, less those that are dropped."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from dsguard import rules, storage
from dsguard.errors import RefusedError, UnfinishedError, UsageError
from dsguard.manifest import Dropped
from dsguard.model.columns import Indices, index_type
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact, Facts, State
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.options import ShardOptions
from dsguard.scanning.audit import changed_bytes
from dsguard.scanning.discover import Discovery, discover
from dsguard.scanning.engine import conclude
from dsguard.scanning.gather import gather
from dsguard.scanning.paths import normalise
from dsguard.scanning.readings import loose_stamps
from dsguard.scanning.session import Session
from dsguard.scanning.survey import stamps_of
from dsguard.sharding import coverage
from dsguard.sharding.names import distinct_folders, split_folder

UNREADABLE = ("container-corrupt", "file-missing")
PASSED_OVER = "passed_over"


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    kept: Indices
    dropped: list[Dropped]

    def describe(self, record: int) -> str:
        return f"{self.dataset.name(record)[0]}: record {record}"


def find_splits(paths: Sequence[str], session: Session) -> Discovery:
    """A discovery with one dataset for each split, its files in the order given."""
    found = discover(paths, session)
    # What a scan passes over is told by `coverage`, with all else that the shards will lack.
    found.notes.clear()
    given = [normalise(path) for path in paths]
    ranks = {path: rank for rank, path in reversed(list(enumerate(given)))}
    splits: dict[str | None, list[Dataset]] = {}
    has_records = any(dataset.batched for dataset in found.datasets)
    own_names = distinct_folders([d.path for d in found.datasets]) if session.options.separate else {}
    found.renamed = {dataset.path: dataset.split for dataset in found.datasets if dataset.path in own_names}
    for dataset in sorted(found.datasets, key=lambda dataset: _rank(dataset.parts[0].path, ranks)):
        if dataset.parts[0].loose is not None and not dataset.batched and has_records:
            continue
        split = own_names.get(dataset.path) or split_folder(dataset.split or dataset.parts[0].name)
        # Images beside the class folders of an archive have no label, so they cannot join the others.
        if has_records and not dataset.batched and dataset.parts[0].records:
            split = split if split.endswith(PASSED_OVER) else f"{split}-{PASSED_OVER}".lstrip("-")
        splits.setdefault(split or None, []).append(dataset)
    coverage.require_no_repeats(list(splits.values()), found)
    found.datasets = [_merged(split, datasets) for split, datasets in splits.items()]
    return found


def require_datasets(found: Discovery) -> None:
    for finding in [] if found.datasets else found.findings:
        error = UnfinishedError if finding.rule == UNCHECKED else RefusedError
        raise error(f"{finding.file}: {finding.message}. Nothing was written.")


def _rank(path: str, ranks: dict[str, int]) -> int:
    while path not in ranks and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return ranks.get(path, len(ranks))


def _merged(split: str | None, datasets: list[Dataset]) -> Dataset:
    parts = [part for dataset in datasets for part in dataset.parts]
    with_classes = [part for part in parts if part.classes]
    if other := next((part for part in with_classes if part.classes != with_classes[0].classes), None):
        raise RefusedError(
            f"{with_classes[0].path} and {other.path} number their classes differently, so mixing them would "
            "confuse the labels. Shard them one by one, or pass --separate."
        )
    return Dataset(
        datasets[0].path,
        datasets[0].format,
        split,
        parts,
        tuple(source for dataset in datasets for source in dataset.sources),
        facts=Facts(findings=[finding for dataset in datasets for finding in dataset.facts.findings]),
    )


def identity(found: Discovery, session: Session) -> str:
    """A hash that changes whenever a source file does."""
    total = xxh3_128()
    for part in (part for dataset in found.datasets for part in dataset.parts):
        files = found.surveyed[part.path].stamps if part.path in found.surveyed else ()
        stamps = [stamp and stamp[:2] for stamp in stamps_of(files).values()]
        total.update(ascii((storage.store(part.path).absolute(part.path), part.name, stamps)).encode())
        if part.loose is not None:
            loose = replace(part.loose, root=storage.store(part.loose.root).absolute(part.loose.root))
            total.update(loose_stamps(loose, session, settled_only=False).tobytes())
            total.update(xxh3_128_hexdigest(b"" if loose.labels is None else loose.labels.tobytes()).encode())
    return total.hexdigest()


def select(found: Discovery, request: ShardOptions, session: Session) -> list[Source]:
    """Count the records and, where that is asked for, find the bad ones."""
    for part in (part for dataset in found.datasets for part in dataset.parts):
        if part.immovable:
            raise RefusedError(f"{part.path}: {part.immovable}")
    judged = request.drop_bad or bool(request.drop)
    splits, in_full = found.datasets, judged or request.stratify
    gather(found, "full" if in_full else "count", session, find_folds=in_full)
    if len(found.datasets) > len(splits):
        raise folds_refusal(splits[0])
    read = [replace(f, dataset=dataset.path) for dataset in found.datasets for f in dataset.facts.findings]
    # Rot in earlier shards must not come out again under fresh checksums.
    for folder, (manifest, _) in found.manifests.items():
        found.findings += changed_bytes(folder, manifest, session)
    obstacles = [f for f in found.findings + read if f.rule == UNCHECKED or is_unreadable(f)]
    obstacles = conclude(found.datasets, obstacles, replace(session.options, ignore=())).findings
    _stop_for(obstacles, request)
    as_scanned = [replace(d, split=found.renamed.get(d.path, d.split)) for d in found.datasets]
    verdicts = rules.judge(as_scanned, session.options, in_full=request.drop) if judged else []
    unwanted = [
        f for f in verdicts if f.records and f.rule not in session.options.ignore and _is_unwanted(f, request)
    ]
    unwanted += [finding for finding in obstacles if is_unreadable(finding)]
    found.notes += _cautions(read, request)
    sources = [_without(dataset, unwanted, first=not index) for index, dataset in enumerate(found.datasets)]
    if not any(len(source.kept) for source in sources):
        raise RefusedError(f"{found.datasets[0].path}: no record is left to write. `dsguard scan` says why.")
    return sources


def folds_refusal(dataset: Dataset) -> RefusedError:
    return RefusedError(
        f"{dataset.path}: the files of each split are folds of the same records, and joining them would put "
        "every held-out record into training. Pass --separate, or shard one fold at a time."
    )


def is_unreadable(finding: Finding) -> bool:
    return finding.severity == "error" and finding.rule in UNREADABLE


def _is_unwanted(finding: Finding, request: ShardOptions) -> bool:
    return finding.rule in request.drop or (request.drop_bad and finding.severity == "error")


def _stop_for(obstacles: list[Finding], request: ShardOptions) -> None:
    for finding in obstacles:
        place = f"{finding.file}{'' if finding.record is None else f': record {finding.record}'}"
        # A record that only a decoder could not check is copied like any other.
        if finding.rule == UNCHECKED and finding.record is None:
            raise UnfinishedError(f"{place}: {finding.message}. Nothing was written.")
        if finding.rule != UNCHECKED and not request.drop_bad:
            raise RefusedError(f"{place}: {finding.message}. Pass --drop-bad to keep what can be read.")


def _cautions(findings: list[Finding], request: ShardOptions) -> list[str]:
    """Faults that the shards will inherit or hide."""
    kinds = {f.rule: f for f in findings if f.rule in ("rows-unwritten", "count-mismatch", "file-missing")}
    # Members of a tar that belong to no sample are known only once it is read.
    kinds |= {f.cause: f for f in findings if f.cause in ("link", "passed-over") and f.key is None}
    kept = (
        f for f in kinds.values() if not (f.records and _is_unwanted(f, request)) and not is_unreadable(f)
    )
    return [f"In the source, {f.file or f.dataset}: {f.rule}: {f.message}." for f in kept]


def _without(dataset: Dataset, unwanted: list[Finding], *, first: bool) -> Source:
    dropped: dict[int, Dropped] = {}
    whole_files: list[Dropped] = []
    of_arrays: list[Dropped] = []
    unchecked = dataset.facts[Fact.STATE] == State.UNCHECKED
    for finding in unwanted:
        if finding.dataset != dataset.path and not (first and finding.dataset is None):
            continue
        if finding.record is None:
            message = f"{finding.array}: {finding.message}" if finding.array else finding.message
            entry = Dropped(finding.file or "", None, None, finding.rule, message, dataset.split)
            (of_arrays if finding.array else whole_files).append(entry)
        for record in finding.records:
            if record < dataset.records and record not in dropped and not unchecked[record]:
                file, key = dataset.name(record)
                dropped[record] = Dropped(file, record, key, finding.rule, finding.message, dataset.split)
    keep = np.ones(dataset.records, bool)
    keep[list(dropped)] = False
    # A bad record does not stand for a cut in the same file, which may have taken any number of others.
    named = {(entry.file, entry.rule) for entry in dropped.values()}
    unnamed = dict.fromkeys(entry for entry in whole_files if (entry.file, entry.rule) not in named)
    listed = [*(dropped[record] for record in sorted(dropped)), *unnamed, *dict.fromkeys(of_arrays)]
    return Source(dataset, np.arange(len(keep), dtype=index_type(len(keep)))[keep], listed)


def class_labels(source: Source) -> np.typing.NDArray[np.float64]:
    labels = source.dataset.facts.get(Fact.LABEL)
    if labels is None or (np.nan_to_num(labels[source.kept]) % 1).any():
        raise UsageError(
            f"{source.dataset.path}: --stratify needs one class label for each record, and found none. "
            "Name the labels with --labels, or use --shuffle alone."
        )
    return labels
