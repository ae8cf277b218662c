"""Processes that get less than one batch."""

from collections.abc import Iterator
from dataclasses import replace

from dsguard.frameworks import frameworks
from dsguard.frameworks.base import Framework, fails
from dsguard.frameworks.shares import Shares, ranges
from dsguard.model.finding import Finding
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import even_shards
from dsguard.rules.scene import Scene
from dsguard.text import plural


def _check(scene: Scene) -> Iterator[Finding]:
    if not scene.counted:
        return
    dataset, options = scene.dataset, scene.options
    if not dataset.records:
        failing = options.batch_size or options.framework
        yield scene.finding(
            BATCH_UNDERFILL.name, "error" if failing else "warning", "holds no records", cause="empty"
        )
        return
    for part in dataset.parts:
        if part.records == 0 and part.batched and not part.members and not part.findings:
            yield scene.finding(
                BATCH_UNDERFILL.name, "latent", "holds no records", file=part.path, cause="empty-file"
            )
    if options.batch_size:
        yield from _short_share(scene, options.batch_size)


def _reader(scene: Scene) -> Framework:
    """Without --for, a format is read by the framework that it belongs to."""
    owners = (framework for framework in frameworks().values() if scene.dataset.format in framework.native)
    return scene.framework if scene.options.framework else next(owners, scene.framework)


def _shares(scene: Scene, processes: int) -> Shares:
    """A process without a shard belongs to uneven-ranks, so then the best that resharding can do counts."""
    shares = _reader(scene).divide(scene.dataset, replace(scene.options, world_size=processes))
    return ranges(scene.dataset.records, processes) if shares.by_file and not shares.records.all() else shares


def _short_share(scene: Scene, batch: int) -> Iterator[Finding]:
    dataset, options, reader = scene.dataset, scene.options, _reader(scene)
    processes = options.world_size
    shares = _shares(scene, processes)
    if shares.records.min() >= batch:
        return
    index = reader.first_to_fail(dataset, shares, batch)
    count = int(shares.records[index])
    if processes == 1:
        sentences = [f"has {plural(count, 'record')}, fewer than one batch of {batch:,}"]
    else:
        who = f"{reader.process} {index} of {processes:,}"
        sentences = [f"{who} gets {plural(count, 'record')}, fewer than its batch of {batch:,}"]
    verdict = (
        reader.underfilled(dataset, count, batch, options.drop_last) if count else fails("has no first batch")
    )
    sentences += [
        f"{reader.title[0].upper()}{reader.title[1:]} {verdict.effect}",
        _advice(scene, shares, batch),
    ]
    if processes > 1:
        mean = dataset.records // processes
        sentences += [
            f"Its {plural(dataset.records, 'record')} are divided {shares.how}, about {mean:,} each"
        ]
    guessed = not shares.certain or reader is not scene.framework
    severity = verdict.severity if options.framework else "error"
    if guessed and dataset.records >= batch * processes:
        severity = "warning"
    cause = "shards" if shares.by_file and dataset.records >= batch * processes else "share"
    yield scene.finding(BATCH_UNDERFILL.name, severity, ". ".join(sentences), cause=cause)


def _advice(scene: Scene, shares: Shares, batch: int) -> str:
    smallest = int(shares.records.min())
    ways = [f"a batch of at most {smallest:,}"] if smallest else []
    # Shares by bytes or by files do not shrink steadily, so each number of processes is tried.
    most = min(scene.options.world_size - 1, scene.dataset.records // batch + 1)
    fewer = next(
        (count for count in range(most, 0, -1) if _shares(scene, count).records.min() >= batch), None
    )
    if fewer:
        ways.append(plural(fewer, _reader(scene).process))
    return f"Use {', or '.join(ways)}" if ways else "Use fewer processes and a smaller batch"


BATCH_UNDERFILL = Rule(
    "batch-underfill",
    summary="A process that gets fewer records than one batch",
    finds="A split that leaves one of `--world-size` processes with less than `--batch-size`, divided as the "
    "framework divides it, and datasets with no records. The small validation split is the usual one.",
    hurts="MXNet fills the batch from the start of the share, borrows more in every epoch, and stops many "
    "epochs later when the loan exceeds the share. A loader that drops short batches takes no step at all.",
    fix="Use the batch size or the number of processes that the message gives, or let every process read "
    "the whole validation split.",
    severity="Error. A warning where the framework named by `--for` wraps round or takes a short batch.",
    check=_check,
    remedy=lambda fault: even_shards(fault) if fault.cause == "shards" else None,
    symptoms=(
        Symptom(
            ("!overflow", "must be bigger than the batch size", "must be bigger than batch size"),
            (
                "One worker's share of a file is smaller than its batch. It is usually the validation file, "
                "and the closer the share is to the batch, the more epochs pass before the crash.",
            ),
            "mxnet",
            needs=("--batch-size", "--world-size"),
        ),
        Symptom(
            ("StopIteration",),
            ("A process has fewer records than one batch, so a pass over them is empty.",),
            needs=("--batch-size", "--world-size"),
            elsewhere="Any next() on a finished iterator gives this message. Follow the traceback.",
        ),
        Symptom(
            (
                "num_samples should be a positive integer",
                "Check failed: data_",
                "index >= 0 && index < offsets_.back()",
            ),
            (
                "The dataset, or one of its files, holds no records.",
                "The loader's path or pattern matches no file.",
            ),
            pattern=r"^(?!.*Check failed: data_\w)",
        ),
        Symptom(
            ("needs to be at least equal to the requested number of shards",),
            ("There are fewer records than processes.",),
            "dali",
            needs=("--world-size",),
            also=("uneven-ranks",),
        ),
    ),
)
