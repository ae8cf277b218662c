"""dsguard scan"""

import os
from typing import Annotated

import typer

import dsguard
from dsguard.cli import options as shared
from dsguard.cli.options import Flag, Text, finish, keywords, option, switch, wants_colour


def scan(
    context: typer.Context,
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files, folders, patterns or URLs.")],
    batch_size: shared.BatchSize = None,
    world_size: shared.WorldSize = None,
    loader_workers: shared.LoaderWorkers = None,
    drop_last: Annotated[Flag, switch("--drop-last", "The loader drops a short last batch.")] = None,
    num_classes: shared.NumClasses = None,
    expect_count: Annotated[
        Text, option("N", "The number of records that the training code assumes.")
    ] = None,
    crop: shared.Crop = None,
    memory: shared.Memory = None,
    device_memory: Annotated[Text, option("SIZE", "Memory of one accelerator.")] = None,
    max_elems: Annotated[Text, option("N", "Most elements in an array (default 2^31 - 1).")] = None,
    max_pixels: shared.MaxPixels = None,
    framework: shared.Framework = None,
    quick: Annotated[Flag, switch("--quick", "Read only headers, sizes and indexes.")] = None,
    no_cache: shared.NoCache = None,
    fail_on: Annotated[Text, option("error|warning", "What makes the exit code 1 (default error).")] = None,
    ignore: shared.Ignore = None,
    exclude: shared.Exclude = None,
    root: shared.Root = None,
    format: shared.Format = None,
    arrays: shared.Arrays = None,
    labels: shared.Labels = None,
    separate: shared.Separate = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    timeout: shared.Timeout = None,
    json: shared.Json = False,
    html: Annotated[Text, option("FILE", "Also write the report as one web page.")] = None,
    print0: Annotated[bool, switch("--print0", "Print only the bad files' paths, for xargs -0.")] = False,
) -> None:
    """Check every record of every dataset under the paths.

    \b
    Examples:
      dsguard scan data/ --batch-size 256
      dsguard scan val.rec --for mxnet --world-size 64 --batch-size 1024
      dsguard scan 's3://bucket/train-{0000..0127}.tar' --json
      dsguard scan photos/ --print0 | xargs -0 ls -l
    """
    if json and print0:
        raise dsguard.UsageError("--json and --print0 both use standard output; choose one")
    if html is not None:
        _require_place_for_page(html)
    report = dsguard.scan(paths, **keywords(context, "paths", "json", "html", "print0"))
    if html is not None:
        from dsguard.report.html import write_html

        write_html(report, html)
    if print0:
        finish(b"".join(os.fsencode(path) + b"\0" for path in report.bad_paths()), report.exit_code)
    from dsguard.report.terminal import as_text

    finish(report.to_json() if json else as_text(report, colour=wants_colour()), report.exit_code)


def _require_place_for_page(path: str) -> None:
    """Before the scan, which may take hours."""
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path or ".") or not os.path.isdir(folder):
        raise dsguard.UsageError(f"--html {path}: give a file in a local folder that exists")
    # `--html train.h5 val.h5`, from someone who takes --html for a switch, must not cost a dataset.
    if os.path.isfile(path) and os.path.getsize(path) and not path.lower().endswith((".html", ".htm")):
        raise dsguard.UsageError(f"--html {path}: that file exists; name the page, as in --html report.html")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise dsguard.UsageError(f"--html {path}: it cannot be written; choose another folder")
