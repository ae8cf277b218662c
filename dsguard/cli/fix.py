"""dsguard fix"""

from typing import Annotated

import typer

from dsguard.cli import options as shared
from dsguard.cli.options import finish, keywords, switch


def fix(
    context: typer.Context,
    path: Annotated[str, typer.Argument(metavar="PATH", help="A local folder or file.")],
    apply: Annotated[bool, switch("--apply", "Carry out the plan.")] = False,
    undo: Annotated[bool, switch("--undo", "Take back every fix of this path.")] = False,
    framework: shared.Framework = None,
    num_classes: shared.NumClasses = None,
    crop: shared.Crop = None,
    max_pixels: shared.MaxPixels = None,
    memory: shared.Memory = None,
    ignore: shared.Ignore = None,
    exclude: shared.Exclude = None,
    root: shared.Root = None,
    format: shared.Format = None,
    arrays: shared.Arrays = None,
    labels: shared.Labels = None,
    separate: shared.Separate = None,
    no_cache: shared.NoCache = None,
    jobs: shared.Jobs = None,
    timeout: shared.Timeout = None,
    json: shared.Json = False,
) -> None:
    """Quarantine bad images and stray files, clean lists, and rebuild indexes.

    It prints a plan, and changes nothing without --apply. It never deletes or re-encodes anything.

    \b
    Examples:
      dsguard fix photos/
      dsguard fix train.txt --for caffe --apply
      dsguard fix photos/ --undo
    """
    from dsguard import repair
    from dsguard.api.settings import scan_options
    from dsguard.report.repairs import as_json, as_text

    options = scan_options(keywords(context, "path", "apply", "undo", "json"))
    result = repair.fix(path, options, apply=apply, undo=undo)
    finish(as_json(result) if json else as_text(result), result.exit_code)
