"""`verify`: shards against their manifest."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dsguard import manifest, storage, text
from dsguard.errors import MissingFileError, RefusedError, UsageError
from dsguard.manifest import Manifest, Shard
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact, Facts, State
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.parts import Part
from dsguard.model.report import Report
from dsguard.scanning import audit
from dsguard.scanning.engine import attributed, conclude
from dsguard.scanning.paths import UNFINISHED, normalise
from dsguard.scanning.session import Session
from dsguard.sharding.comparison import Comparison
from dsguard.sharding.coverage import LEFT_BEHIND
from dsguard.sharding.names import real


def run_verify(folder: str, against: Sequence[str], session: Session) -> Report:
    folder = normalise(folder)
    if any(f"{real(normalise(path))}/".startswith(f"{real(folder)}/") for path in against):
        raise UsageError(f"--against names {folder} itself, which proves nothing; give its source")
    try:
        expected = manifest.load(folder)
    except MissingFileError:
        raise _no_manifest(folder) from None
    except RefusedError as error:
        damage = Finding("container-corrupt", "error", str(error), file=os.path.join(folder, manifest.NAME))
        return Report([], [damage], session.options)
    findings = [*audit.changed_bytes(folder, expected, session), *_extras(folder, expected)]
    notes = ["Every byte is as it was written."] * (not findings)
    if against:
        spoilt = {finding.file for finding in findings}
        comparison = Comparison(folder, expected, against, session)
        findings += (differences := list(comparison.run(spoilt)))
        if not any(finding.severity == "error" or finding.rule == UNCHECKED for finding in findings):
            missing = "none is repeated" if expected.dropped else "none is missing or repeated"
            notes.append(f"Every record is the source's, and {missing}.")
        notes += ["All but the pixels is the source's."] * ([f.cause for f in differences] == ["resized"])
        notes += dict.fromkeys([*_lacking(expected), *comparison.lacking])
    datasets = [_dataset(folder, expected, shards, findings) for shards in expected.splits.values()]
    stale = (replace(finding, severity="note") for finding in audit.stale_source_lists(folder, expected))
    report = conclude(datasets, list(attributed([*findings, *stale], datasets)), session.options)
    # The usual fixes rewrite a dataset, which would pass the damage on under fresh checksums.
    report.findings = [f if f.cause == "moved-shards" else replace(f, fix=None) for f in report.findings]
    return replace(report, notes=notes)


def _lacking(expected: Manifest) -> Iterator[str]:
    """What someone who is about to delete the source must hear again."""
    if dropped := sum(entry.record is not None for entry in expected.dropped):
        yield f"{LEFT_BEHIND}: {text.plural(dropped, 'dropped record')}, listed in {manifest.NAME}."
    if damaged := list(dict.fromkeys(entry.file for entry in expected.dropped if entry.record is None)):
        yield f"{LEFT_BEHIND}: what could not be read of {text.some(damaged)}."
    yield from (note for note in expected.notes if not note.startswith(LEFT_BEHIND))


def _no_manifest(folder: str) -> UsageError:
    if storage.exists(f"{folder}.{UNFINISHED}") or storage.exists(os.path.join(folder, UNFINISHED)):
        return UsageError(f"{folder} is unfinished; run its `dsguard shard` command again")
    if not storage.exists(folder):
        return UsageError(f"{folder}: no such folder")
    return UsageError(f"{folder} has no {manifest.NAME}; give the folder that `dsguard shard` wrote")


def _extras(folder: str, expected: Manifest) -> Iterator[Finding]:
    """What a loader's pattern would take for one more shard is an error, and any other file a note."""
    known = {*expected.checksums, *manifest.source_lists(folder, expected.splits), manifest.NAME}
    # Where shards are folders, the name of the file inside marks one.
    endings = tuple(
        {s.entry.removeprefix(s.path) or os.path.splitext(s.entry)[1] for s in expected.shards} - {""}
    )
    for name in sorted(storage.store(folder).walk(folder).files):
        steps = name.split("/")
        if known.isdisjoint("/".join(steps[:depth]) for depth in (1, 2, len(steps))):
            path = os.path.join(folder, name)
            shard_like = name.endswith(endings) and not steps[-1].upper().startswith("README")
            if shard_like:
                yield Finding(
                    "count-mismatch",
                    "error",
                    "is an extra shard, which the manifest does not name",
                    file=path,
                )
            else:
                yield Finding("stray-file", "note", "is not named by the manifest", file=path)


def _dataset(folder: str, expected: Manifest, shards: list[Shard], findings: list[Finding]) -> Dataset:
    parts = [
        Part(expected.format, os.path.join(folder, shard.path), records=shard.records) for shard in shards
    ]
    counts = [shard.records for shard in shards]
    unread = {finding.file for finding in findings if finding.rule in (UNCHECKED, "file-missing")}
    states = np.array([State.UNCHECKED if part.path in unread else State.FINE for part in parts], np.uint8)
    path = os.path.dirname(parts[0].path)
    facts = Facts(sum(counts), {Fact.STATE: np.repeat(states, counts)})
    bounds = np.cumsum([0, *counts]).tolist()
    return Dataset(path, expected.format, shards[0].split, parts, (folder,), facts=facts, bounds=bounds)
