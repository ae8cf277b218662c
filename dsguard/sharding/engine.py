"""`shard` from start to end."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from xxhash import xxh3_128_hexdigest

from dsguard import manifest, storage
from dsguard.errors import MissingFileError, RefusedError, UnfinishedError, UsageError
from dsguard.manifest import Manifest
from dsguard.model.finding import UNCHECKED
from dsguard.model.options import ShardOptions
from dsguard.scanning import audit
from dsguard.scanning.discover import Discovery
from dsguard.scanning.gather import changed_files
from dsguard.scanning.paths import normalise
from dsguard.scanning.session import Session
from dsguard.sharding import coverage, folds, names, order, source, targets
from dsguard.sharding.job import Job
from dsguard.sharding.result import ShardResult
from dsguard.sharding.workspace import Workspace, workspace
from dsguard.version import __version__

# These change how the work is done or shown, and never which record goes where.
INCIDENTAL = (
    "output", "buffer", "dry_run", "jobs", "cluster", "timeout", "progress", "no_cache", "quick", "fail_on",
    "expect_count", "drop_last",
)  # fmt: skip


def run_shard(paths: Sequence[str], request: ShardOptions, session: Session) -> ShardResult:
    found = source.find_splits(paths, session)
    source.require_datasets(found)
    output, base = names.locate_output(paths, found.datasets, request.output)
    origin: dict[str, Any] = {
        "paths": [storage.store(path).absolute(normalise(path)) for path in paths],
        "identity": source.identity(found, session),
    }
    given = asdict(session.options) | asdict(request)
    given["root"] = given["root"] and storage.store(given["root"]).absolute(given["root"])
    options = json.loads(json.dumps({name: value for name, value in given.items() if name not in INCIDENTAL}))
    space = workspace(output, one_machine=session.options.cluster is None)
    if space.is_taken() and not request.dry_run:
        return _already_written(space, origin["identity"], options, session)
    left = coverage.left_at_discovery(found, session.options.exclude)
    coverage.require_no_annotations(left, found)
    jobs, planned = _plan(found, base, request, session)
    planned = replace(planned, options=options, source=origin | planned.source)
    # A new README is no reason to start over.
    job_name = xxh3_128_hexdigest(planned.encode())
    planned = replace(
        planned, source=planned.source | {"left_behind": left}, notes=planned.notes + coverage.note(left)
    )
    result = ShardResult(output, "planned", planned, [job.summary for job in jobs])
    if request.dry_run:
        return result
    with space:
        if space.is_taken():
            raise _taken(output)
        finished = _resume(space, space.begin(job_name), planned, session)
        folds.ask_for_samples(jobs)
        for shard in (shard for job in jobs if job.sample_ceiling for shard in job.shards):
            if shard.path in finished and not storage.exists(space.sample_path(shard.path)):
                del finished[shard.path]
        resumed = len(finished)
        space.claim(_prefixes(planned, jobs))
        _write(jobs, finished, space)
        if (
            changed_files(found)
            or source.identity(found, session) != origin["identity"]
            or coverage.has_new_data(left, coverage.left_behind(paths, found, session.options.exclude), found)
        ):
            space.forget()
            raise UnfinishedError(f"{paths[0]} changed while it was read. Run this again when it is at rest.")
        folds.require_no_folds(jobs, space)
        written = _publish(planned, jobs, finished, space)
    return replace(result, status="written", manifest=written, resumed=resumed)


def _plan(found: Discovery, base: str, request: ShardOptions, session: Session) -> tuple[list[Job], Manifest]:
    sources = source.select(found, request, session)
    into = targets.output_format(found.datasets, request.to)
    jobs = []
    for each in sources:
        folder = each.dataset.split or names.NO_SPLIT if len(sources) > 1 else ""
        if len(each.kept):
            jobs.append(Job.prepare(each, into, base, folder, request, session))
    if jobs[0].cargo.schema is None:
        targets.require_other_arrays_fit(found.datasets, request.max_elems)
    if request.shards and request.shards > (most := max(len(each.kept) for each in sources)):
        raise UsageError(f"--shards {request.shards} would leave shards empty: there are {most:,} records")
    classes = {each.dataset.split or "": list(each.dataset.classes) for each in sources}
    first_classes = next(iter(classes.values()))
    files = [
        {
            "path": storage.store(part.path).absolute(part.path),
            "split": dataset.split,
            "records": part.records,
        }
        for dataset in found.datasets
        for part in dataset.parts
    ]
    return jobs, Manifest(
        format=jobs[0].target.format,
        records=sum(len(each.kept) for each in sources),
        seed=request.seed,
        shards=[shard for job in jobs for shard in job.shards],
        dropped=[entry for each in sources for entry in each.dropped],
        classes=first_classes,
        split_classes=classes if any(own != first_classes for own in classes.values()) else {},
        options={},
        source={"files": files},
        algorithms={"hash": manifest.HASH, "shuffle": order.ALGORITHM, "dsguard": __version__},
        notes=list(dict.fromkeys(found.notes + [note for job in jobs for note in job.notes])),
    )


def _already_written(
    space: Workspace, identity: str, options: dict[str, Any], session: Session
) -> ShardResult:
    try:
        existing = manifest.load(space.output)
    except MissingFileError, RefusedError:
        raise _taken(space.output) from None
    if existing.options != options:
        raise _taken(space.output, " with shards that were made with other options")
    if existing.source.get("identity") != identity:
        raise _taken(space.output, " with shards of another source, or of this one before it changed")
    for finding in audit.changed_bytes(space.output, existing, session):
        if finding.rule == UNCHECKED:
            raise UnfinishedError(f"{finding.file} {finding.message}")
        raise RefusedError(f"{finding.file} {finding.message}. Remove {space.output} to write it again.")
    if storage.exists(space.work):
        # A run was killed between publishing and tidying up, which leaving the workspace does.
        with space:
            pass
    return ShardResult(space.output, "already-written", existing)


def _taken(output: str, detail: str = "") -> UsageError:
    return UsageError(
        f"{output} exists{detail}, and nothing is ever replaced. Remove it, or choose another with -o."
    )


def _resume(
    space: Workspace, finished: dict[str, dict[str, str]], planned: Manifest, session: Session
) -> dict[str, dict[str, str]]:
    """The shards of an earlier run of the same plan that are still as it left them."""
    shards = [
        replace(shard, checksums=finished[shard.path]) for shard in planned.shards if shard.path in finished
    ]
    spoilt = {
        finding.file
        for finding in audit.changed_bytes(space.folder, replace(planned, shards=shards), session)
    }
    return {
        shard.path: shard.checksums
        for shard in shards
        if spoilt.isdisjoint(os.path.join(space.folder, name) for name in shard.checksums)
    }


def _prefixes(planned: Manifest, jobs: list[Job]) -> list[str]:
    stems = [shard.path.removesuffix(job.target.suffix) for job in jobs for shard in job.shards]
    return [*stems, manifest.ORIGINS + "/", *_listings(jobs), *manifest.source_lists("", planned.splits)]


def _write(jobs: list[Job], finished: dict[str, dict[str, str]], space: Workspace) -> None:
    todos = [[index for index, shard in enumerate(job.shards) if shard.path not in finished] for job in jobs]
    pending = [(job, todo) for job, todo in zip(jobs, todos, strict=True) if todo]
    needs = [job.space_needed(todo, keeps_shards=not storage.is_url(space.output)) for job, todo in pending]
    space.require_space(sum(kept for kept, _ in needs) + max((passing for _, passing in needs), default=0))
    for job, todo in pending:
        for index, checksums in job.run(todo, space):
            finished[job.shards[index].path] = checksums
            space.finish_shard(job.shards[index].path, checksums)


def _listings(jobs: list[Job]) -> dict[str, bytes]:
    return {
        os.path.join(os.path.dirname(job.shards[0].path), name): content
        for job in jobs
        for name, content in job.target.listings(
            [(os.path.basename(s.path), s.records) for s in job.shards]
        ).items()
    }


def _publish(
    planned: Manifest, jobs: list[Job], finished: dict[str, dict[str, str]], space: Workspace
) -> Manifest:
    listings = _listings(jobs)
    written = replace(
        planned,
        shards=[replace(shard, checksums=finished[shard.path]) for shard in planned.shards],
        listings={name: xxh3_128_hexdigest(content) for name, content in listings.items()},
    )
    space.publish(listings | manifest.source_lists(space.output, written.splits), written.encode())
    return written
