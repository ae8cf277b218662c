"""The plan or the result of `shard`, as text."""

from collections import Counter
from collections.abc import Iterator

from dsguard.manifest import NAME, Shard
from dsguard.sharding.result import ShardResult, SplitSummary
from dsguard.text import plural, printable, size

MOST_LISTED = 6
FLOAT32_BYTES = 4


def as_text(result: ShardResult) -> str:
    return "\n".join(map(printable, _lines(result)))


def _lines(result: ShardResult) -> Iterator[str]:
    kind = f"{result.manifest.format} shard"
    whole = f"{plural(result.records, 'record')} in {plural(len(result.shards), kind)}"
    if result.status == "already-written":
        yield f"Already done: {result.output} holds {whole} from this source and these options, all intact."
        return
    for summary, shards in zip(result.summaries, result.manifest.splits.values(), strict=True):
        yield from _split(summary, shards, caffe=result.manifest.format == "hdf5")
    yield from _dropped(result)
    yield from result.notes
    if result.status == "planned":
        yield f"Dry run: would write {whole} to {result.output}. Nothing was written."
        return
    if result.resumed:
        yield f"Resumed: an earlier run had finished {plural(result.resumed, 'shard')}."
    yield f"Wrote {whole} to {result.output}, and read every record back."


def _split(summary: SplitSummary, shards: list[Shard], *, caffe: bool) -> Iterator[str]:
    title = f"{summary.split}: " if summary.split else ""
    inferred = f" ({summary.inferred})" if summary.inferred else ""
    yield f"{title}{plural(sum(shard.records for shard in shards), 'record')}{inferred}"
    for shard in shards[:MOST_LISTED]:
        yield f"  {shard.path}  {plural(shard.records, 'record')}"
    if len(shards) > MOST_LISTED:
        yield f"  and {len(shards) - MOST_LISTED:,} more, down to {plural(shards[-1].records, 'record')}"
    yield f"  decided by: {summary.reason}"
    memory = f"; Caffe needs {size(FLOAT32_BYTES * summary.elements)} of RAM to load it" if caffe else ""
    yield f"  largest shard: {size(summary.nbytes)} uncompressed{memory * bool(summary.elements)}"


def _dropped(result: ShardResult) -> Iterator[str]:
    records = [entry for entry in result.dropped if entry.record is not None]
    if records or result.manifest.options.get("drop_bad"):
        reasons = ", ".join(
            f"{count:,} {rule}" for rule, count in Counter(e.rule for e in records).most_common()
        )
        listed = f" ({reasons}), listed in {NAME}" if records else ""
        verb = "Would drop" if result.status == "planned" else "Dropped"
        yield f"{verb} {plural(len(records), 'record')}{listed}."
    damaged = [entry for entry in result.dropped if entry.record is None]
    for entry in damaged[:MOST_LISTED]:
        yield f"Kept only what could be read of {entry.file}: {entry.message}."
    if len(damaged) > MOST_LISTED:
        yield f"{NAME} lists {len(damaged) - MOST_LISTED:,} more such faults."
