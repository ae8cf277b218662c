"""dsguard verify, and dsguard trace"""

from dataclasses import asdict
from json import dumps
from typing import Annotated

import typer

import dsguard
from dsguard import text
from dsguard.cli import options as shared
from dsguard.cli.options import Texts, finish, keywords, option, wants_colour


def verify(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A folder that `dsguard shard` wrote.")],
    against: Annotated[
        Texts, option("SRC", "Also compare every record with this source. Repeatable.")
    ] = None,
    root: shared.Root = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    timeout: shared.Timeout = None,
    json: shared.Json = False,
) -> None:
    """Check shards against their manifest, and against their source.

    \b
    Examples:
      dsguard verify big.shards
      dsguard verify big.shards --against big.h5
    """
    from dsguard.report.terminal import as_text

    report = dsguard.verify(folder, against, **keywords(context, "folder", "against", "json"))
    finish(report.to_json() if json else as_text(report, colour=wants_colour()), report.exit_code)


def trace(
    shard: Annotated[str, typer.Argument(metavar="SHARD", help="A shard that `dsguard shard` wrote.")],
    record: Annotated[str, typer.Argument(metavar="RECORD", help="A position in that shard, from 0.")],
    json: shared.Json = False,
) -> None:
    """Say where a shard's record came from.

    \b
    Example:
      dsguard trace big.shards/big-00001-of-00003.h5 17
    """
    origin = dsguard.trace(shard, record)
    key = "" if origin.key is None else f", key {origin.key}"
    line = f"{origin.file}: record {origin.position}{key} (record {origin.record} of the dataset)"
    finish(dumps(asdict(origin)) if json else text.printable(line), 0)
