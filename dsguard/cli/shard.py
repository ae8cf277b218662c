"""dsguard shard"""

from typing import Annotated

import typer

import dsguard
from dsguard.cli import options as shared
from dsguard.cli.options import Flag, Text, Texts, finish, keywords, option, switch


def shard(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(metavar="SRC", help="Files, folders, patterns or URLs.")],
    output: Annotated[
        Text, option("DIR", "Where to write (default: NAME.shards beside it).", "-o", "--output")
    ] = None,
    max_elems: Annotated[Text, option("N", "Most elements in any array of a shard (default 2e9).")] = None,
    max_bytes: Annotated[Text, option("SIZE", "Most payload in a shard (default 1GiB outside HDF5).")] = None,
    max_records: Annotated[Text, option("N", "Most records in a shard.")] = None,
    shards: Annotated[Text, option("N", "How many shards each split gets.")] = None,
    shuffle: Annotated[Flag, switch("--shuffle", "Shuffle exactly, across the whole dataset.")] = None,
    stratify: Annotated[Flag, switch("--stratify", "Give every shard the dataset's class mix.")] = None,
    seed: Annotated[Text, option("N", "Seed of the shuffle (default 0).")] = None,
    batch_size: shared.BatchSize = None,
    world_size: shared.WorldSize = None,
    loader_workers: shared.LoaderWorkers = None,
    to: Annotated[
        Text, option("FORMAT", "Convert to hdf5, lmdb, recordio, webdataset, tfrecord, parquet, npy or list.")
    ] = None,
    resize: Annotated[Text, option("HxW", "Decode the images and scale them to this size.")] = None,
    drop_bad: Annotated[Flag, switch("--drop-bad", "Leave out the records that have an error.")] = None,
    drop: Annotated[Texts, option("RULE", "Leave out the records that this rule finds. Repeatable.")] = None,
    buffer: Annotated[Text, option("SIZE", "Memory for records on their way (default 1GiB).")] = None,
    dry_run: Annotated[Flag, switch("--dry-run", "Print the plan and write nothing.")] = None,
    framework: shared.Framework = None,
    num_classes: shared.NumClasses = None,
    crop: shared.Crop = None,
    memory: shared.Memory = None,
    max_pixels: shared.MaxPixels = None,
    ignore: shared.Ignore = None,
    exclude: shared.Exclude = None,
    root: shared.Root = None,
    format: shared.Format = None,
    arrays: shared.Arrays = None,
    labels: shared.Labels = None,
    separate: shared.Separate = None,
    no_cache: shared.NoCache = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    timeout: shared.Timeout = None,
    json: shared.Json = False,
) -> None:
    """Rewrite datasets as shards: split, shuffle, convert, drop bad records.

    The source is never changed. Shards are read back and compared with it before they are published,
    and the same command resumes an interrupted run.

    \b
    Examples:
      dsguard shard big.h5 --max-elems 2e9 --shuffle
      dsguard shard train.rec --drop-bad
      dsguard shard photos/ --to webdataset --shuffle --world-size 8 --batch-size 256
    """
    from dsguard.report.shards import as_text

    result = dsguard.shard(sources, **keywords(context, "sources", "json"))
    finish(result.to_json() if json else as_text(result), 0)
