"""Hold a folder of shards against its manifest."""

import os
from collections.abc import Iterator
from dataclasses import replace

from dsguard import manifest, storage, text
from dsguard.errors import DsguardError
from dsguard.manifest import Manifest
from dsguard.model.dataset import Dataset
from dsguard.model.finding import Finding, unchecked
from dsguard.scanning.session import Session
from dsguard.scanning.survey import stamps_of


def changed_bytes(folder: str, expected: Manifest, session: Session) -> Iterator[Finding]:
    """A finding for each file that is missing or differs from its checksum."""
    checksums = {os.path.join(folder, name): value for name, value in expected.checksums.items()}
    keys = _cache_keys(list(checksums), session)
    paths = [
        path for path in checksums if path not in keys or session.cache.get(keys[path]) != checksums[path]
    ]
    with session.progress("checksums", len(paths), "file") as advance:
        outcomes = {}
        for index, outcome in session.pool.insist(
            _checksum, paths.__getitem__, [f"reading {p}" for p in paths]
        ):
            outcomes[paths[index]] = outcome
            advance(1)
    for path in paths:
        actual, failure = outcomes[path]
        if failure is not None:
            yield replace(unchecked(f"could not be read: {failure}"), file=path)
        elif actual is None:
            yield Finding("file-missing", "error", "is named by the manifest, but is not there", file=path)
        elif actual != checksums[path]:
            message = "no longer matches its checksum; restore it from a copy, or shard the source again"
            yield Finding("container-corrupt", "error", message, file=path, cause="checksum")
        elif path in keys:
            session.cache.put(keys[path], actual)


def _cache_keys(paths: list[str], session: Session) -> dict[str, object]:
    """A folder's stamp says nothing of the files in it, so only plain files get a key."""
    return {
        path: ("checksum", storage.store(path).absolute(path), stamp)
        for path, stamp in (stamps_of(paths) if session.cache.enabled else {}).items()
        if stamp and stamp.settled < session.started and storage.store(path).kind(path) == "file"
    }


def _checksum(path: str) -> tuple[str | None, str | None]:
    try:
        return manifest.checksum(path), None
    except DsguardError as error:
        return None, str(error)


def wrong_counts(expected: Manifest, datasets: list[Dataset]) -> Iterator[Finding]:
    for dataset, shards in zip(datasets, expected.splits.values(), strict=True):
        for part, shard in zip(dataset.parts, shards, strict=False):
            if part.spans and part.records != shard.records and len(dataset.parts) == len(shards):
                message = f"holds {part.records:,} records, but the manifest says {shard.records:,}"
                yield Finding("count-mismatch", "error", message, dataset=dataset.path, file=part.path)


def stale_source_lists(folder: str, expected: Manifest) -> Iterator[Finding]:
    for name, content in manifest.source_lists(folder, expected.splits).items():
        path = os.path.join(folder, name)
        if not storage.exists(path) or not _same_files(storage.read_bytes(path), content):
            message = (
                "does not list the shards where they are now, so a loader that reads it will not find them"
            )
            fix = text.command(["dsguard", "fix", text.as_argument(folder), "--apply"])
            yield Finding("index-mismatch", "warning", message, file=path, cause="moved-shards", fix=fix)


def _same_files(*lists: bytes) -> bool:
    return len({tuple(map(os.path.realpath, lines.replace(b"\0", b"").splitlines())) for lines in lists}) == 1
