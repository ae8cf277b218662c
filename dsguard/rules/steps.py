"""How an epoch ends: its last batches, and processes that do not finish together."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from dsguard.frameworks.shares import Shares, ranges, whole_files
from dsguard.model.finding import Finding, Severity
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault, even_shards
from dsguard.rules.scene import Scene
from dsguard.text import plural

# Without a batch size, shares count as uneven from this ratio on.
_UNEVEN = 1.1


def _remainders(scene: Scene) -> Iterator[Finding]:
    batch = scene.options.batch_size
    if not (scene.counted and scene.dataset.records):
        return
    shares = scene.framework.divide(scene.dataset, scene.options)
    if batch and shares.records.min() < batch and shares.records.max() > 1:
        return
    yield from _lost_or_repeated(scene, shares)
    if batch and batch > 1 and not scene.options.drop_last and not scene.framework.wraps:
        yield from list(_batch_of_one(scene, shares, batch)) or _batch_of_one_by_worker(scene, shares, batch)


def _lost_or_repeated(scene: Scene, shares: Shares) -> Iterator[Finding]:
    options, records = scene.options, scene.dataset.records
    batch, dealt = options.batch_size or 1, int(shares.records.sum())
    severity: Severity = "warning"
    if options.drop_last:
        dealt -= int((shares.streams % batch).sum())
    elif scene.framework.wraps:
        dealt += int((-shares.streams % batch).sum())
        # The next epoch goes on where this one stopped, so training loses nothing.
        severity = "warning" if scene.held_out or dealt < records else "note"
    whole = f"{plural(records, 'record')} in " + (f"batches of {batch:,}" if batch > 1 else "equal shares")
    if options.world_size > 1:
        whole += f" over {plural(options.world_size, scene.framework.process)}"
    if dealt != records:
        fate = "dropped" if dealt < records else "repeated"
        message = f"with {whole}, {plural(abs(dealt - records), 'is', 'are')} {fate} each epoch"
        message += ", which skews the metrics" if scene.held_out else ""
        yield scene.finding(BATCH_REMAINDER.name, severity, message, cause=fate)
    elif records % options.world_size and not options.framework and not shares.by_file:
        left = records % options.world_size
        message = (
            f"with {whole}, a sampler drops {left:,} or repeats {options.world_size - left:,} each epoch"
        )
        yield scene.finding(BATCH_REMAINDER.name, "note", message, cause="indivisible")


def _batch_of_one(scene: Scene, shares: Shares, batch: int) -> Iterator[Finding]:
    places = np.argwhere(shares.streams % batch == 1)
    if len(places):
        process, worker = places[0].tolist()
        count = int(shares.streams[process, worker])
        processes, workers = shares.streams.shape
        whose = f"the {plural(count, 'record')}"
        whose += f" of loader worker {worker}" if workers > 1 else ""
        whose += f" of {scene.framework.process} {process}" if processes > 1 else ""
        message = (
            f"{whose} leave a last batch of one in step "
            f"{count // batch + 1:,}{_batch_norm(scene, shares, batch)}"
        )
        yield scene.finding(
            BATCH_REMAINDER.name, "note" if scene.held_out else "warning", message, cause="batch-of-one"
        )


def _batch_of_one_by_worker(scene: Scene, shares: Shares, batch: int) -> Iterator[Finding]:
    workers = scene.options.loader_workers
    if workers > 1 and not shares.by_file and not scene.held_out:
        split = _among_workers(shares, workers)
        if len(counts := split.streams[split.streams % batch == 1]):
            message = (
                f"a streaming loader that splits the records among {workers} workers gives one "
                f"{counts[0]:,}, which leave a last batch of one{_batch_norm(scene, shares, batch)}"
            )
            yield scene.finding(BATCH_REMAINDER.name, "warning", message, cause="split-among-workers")


def _among_workers(shares: Shares, workers: int) -> Shares:
    if shares.by_file or workers < 2:
        return shares
    return replace(
        shares, streams=np.array([ranges(count, workers).records for count in np.unique(shares.records)])
    )


def _batch_norm(scene: Scene, shares: Shares, batch: int) -> str:
    """The harm, and the nearest batch size that leaves no process or worker a batch of one."""
    split = _among_workers(shares, scene.options.loader_workers)
    counts = np.union1d(shares.streams, split.streams)
    nearby = chain.from_iterable((batch - step, batch + step) for step in range(1, 64))
    better = next(
        (size for size in nearby if 1 < size <= shares.records.min() and np.all(counts % size != 1)), None
    )
    return ", on which BatchNorm can fail in training. Drop the last batch" + (
        f", or use a batch of {better:,}" if better else ""
    )


def _uneven(scene: Scene) -> Iterator[Finding]:
    dataset, options = scene.dataset, scene.options
    if not (scene.counted and dataset.records):
        return
    shares = scene.framework.divide(dataset, options)
    findings = list(_idle(scene, shares)) or list(_unequal_steps(scene, shares))
    for finding in findings:
        # Evaluation seldom synchronises at each step.
        doubtful = not shares.certain or (scene.held_out and finding.cause == "uneven-steps")
        yield replace(finding, severity="warning") if doubtful and finding.severity == "error" else finding
    if (
        not findings
        and not shares.by_file
        and not scene.framework.wraps
        and len(dataset.parts) >= options.world_size > 1
    ):
        for finding in _unequal_steps(scene, whole_files(dataset, options.world_size)):
            yield replace(
                finding, severity="note", message=f"if each process reads files of its own: {finding.message}"
            )


def _idle(scene: Scene, shares: Shares) -> Iterator[Finding]:
    process, (processes, workers) = scene.framework.process, shares.streams.shape
    files = len(scene.dataset.parts)
    supply = plural(files, "shard") if shares.by_file else plural(scene.dataset.records, "record")
    demand = plural(processes, process) + (f" x {workers} loader workers" if workers > 1 else "")
    need = f"with {supply} divided among {demand}" + (
        f" (it takes a multiple of {processes * workers:,})" if shares.by_file else ""
    )
    if not shares.records.all():
        message = f"{process} {shares.records.argmin()} gets nothing, {need}"
        yield scene.finding(UNEVEN_RANKS.name, "warning", message, cause="idle-process")
    elif not shares.streams.all():
        index, worker = np.argwhere(shares.streams == 0)[0].tolist()
        message = f"loader worker {worker} of {process} {index} gets nothing, {need}"
        yield scene.finding(UNEVEN_RANKS.name, "warning", message, cause="idle-worker")


def _unequal_steps(scene: Scene, shares: Shares) -> Iterator[Finding]:
    batch, process = scene.options.batch_size, scene.framework.process
    steps = shares.steps(batch or 1, scene.options.drop_last)
    short, long = int(steps.argmin()), int(steps.argmax())
    if steps[long] == steps[short]:
        return
    counts = f"{shares.records[short]:,} and {shares.records[long]:,} records, divided {shares.how}"
    if batch:
        message = (
            f"{process} {short} takes {plural(int(steps[short]), 'step')} and {process} {long} takes "
            f"{steps[long]:,} ({counts}), so {process} {long} waits in step {steps[short] + 1:,}"
        )
        yield scene.finding(UNEVEN_RANKS.name, "warning", message, cause="uneven-steps")
    elif steps[long] > max(steps[short] * _UNEVEN, steps[short] + 1):
        message = f"{process}s {short} and {long} get {counts}; give --batch-size to see their steps"
        yield scene.finding(UNEVEN_RANKS.name, "warning", message, cause="uneven-shares")


def _reshard(fault: Fault) -> str | None:
    """Equal shards help only a loader that deals out files, and only if their sizes give equal steps."""
    options, records = fault.options, fault.dataset.records
    streams = options.world_size * max(options.loader_workers, 1)
    even = ranges(records, streams).steps(options.batch_size or records, options.drop_last)
    by_file = (
        fault.dataset.format in ("webdataset", "tfrecord", "parquet", "recordio")
        or len(fault.dataset.parts) > 1
    )
    return (
        even_shards(fault)
        if by_file and even.min() == even.max() > 0 and options.framework != "dali"
        else None
    )


BATCH_REMAINDER = Rule(
    "batch-remainder",
    summary="A last batch of one; records that are dropped or repeated each epoch",
    finds="A process or loader worker whose last batch holds one record, and the records that "
    "`--drop-last`, a distributed sampler or a loader that wraps round leaves out or reads twice.",
    hurts="BatchNorm cannot train on one value a channel, so the run stops at the very end of the first "
    "epoch. Dropped and repeated records make validation metrics depend on the batch size.",
    fix="Drop the last batch in training, or use the batch size that the message gives. For validation, "
    "choose a batch size and a number of processes whose product divides the count.",
    severity="Warning. A note where it does no harm: a batch of one in validation, or wrapping round in "
    "training.",
    check=_remainders,
    symptoms=(
        Symptom(
            ("Expected more than 1 value per channel when training",),
            (
                "The last batch of a process or loader worker holds one record.",
                "The batch size is 1, or the model is in training mode during evaluation.",
            ),
            "torch",
            needs=("--batch-size",),
            elsewhere="Call model.eval() before validation. DataParallel splits each batch again among the "
            "GPUs.",
        ),
    ),
)

UNEVEN_RANKS = Rule(
    "uneven-ranks",
    summary="Processes that take different numbers of steps, or get no shard",
    finds="Shares that give `--world-size` processes different numbers of steps, and fewer shards than "
    "processes times `--loader-workers`. Shards are dealt out in their listed order.",
    hurts="Every step waits for all processes. When one has finished, the others hang until a time-out, "
    "with no message for up to 30 minutes.",
    fix="`dsguard shard SRC --batch-size N --world-size N` writes shards that give every process the same "
    "number of steps. Otherwise fix the number of steps in an epoch, or use `join()`.",
    severity="Warning. Error with `--for torch` where ranks read whole shards.",
    check=_uneven,
    remedy=_reshard,
    symptoms=(
        Symptom(
            (
                "collective operation timeout",
                "for recv operation to complete",
                "for send operation to complete",
            ),
            (
                "Ranks take different numbers of steps, if it comes at the end of an epoch.",
                "One rank crashed or is busy, with a checkpoint for instance, or the network failed. That "
                "is not the data.",
            ),
            "torch",
            needs=("--batch-size", "--world-size"),
            elsewhere="Read every rank's log for an earlier error, and set TORCH_DISTRIBUTED_DEBUG=DETAIL.",
        ),
        Symptom(
            ("fewer shards than workers", "No samples found in dataset"),
            ("There are fewer shards than ranks times loader workers.",),
            "torch",
            needs=("--world-size", "--loader-workers"),
        ),
    ),
)
