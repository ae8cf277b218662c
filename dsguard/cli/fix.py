"""dsguard fix"""

from collections.abc import Iterator
from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated

import typer

from dsguard.api.settings import scan_options
from dsguard.cli import options as shared
from dsguard.cli.options import Text, finish, keywords, option, switch
from dsguard.text import plural, printable

if TYPE_CHECKING:
    from dsguard.repair import FixResult

MOST_LINES = 20


def fix(
    context: typer.Context,
    path: Annotated[str, typer.Argument(metavar="PATH", help="A local folder or file.")],
    apply: Annotated[bool, switch("--apply", "Carry out the plan.")] = False,
    undo: Annotated[bool, switch("--undo", "Take back every fix of this path.")] = False,
    framework: shared.Framework = None,
    num_classes: shared.NumClasses = None,
    crop: shared.Crop = None,
    max_pixels: shared.MaxPixels = None,
    memory: Annotated[Text, option("SIZE", "RAM of a training host.")] = None,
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

    options = scan_options(keywords(context, "path", "apply", "undo", "json"))
    result = repair.fix(path, options, apply=apply, undo=undo)
    finish(_as_json(result) if json else "\n".join(map(printable, _lines(result))), result.exit_code)


def _as_json(result: "FixResult") -> str:
    steps = [
        {"action": "move" if s.is_move else "write", "path": s.path, "reason": s.reason} for s in result.steps
    ]
    named = ("rule", "severity", "dataset", "file", "record", "key", "message", "fix")
    return dumps(
        {
            "schema": 1,
            "ok": not result.exit_code,
            "mode": result.mode,
            "base": result.base,
            "quarantine": result.quarantine or None,
            "steps": steps,
            "left": [asdict(left) for left in result.left],
            "remaining": [{name: getattr(finding, name) for name in named} for finding in result.remaining],
        }
    )


def _lines(result: "FixResult") -> Iterator[str]:
    from dsguard.report.groups import place

    if result.interrupted:
        yield "An earlier --apply stopped half way; --apply takes that back and starts afresh."
    if result.mode == "undo":
        yield from _section("Restored:", [step.path for step in result.steps])
    else:
        moving, writing = ("Would move", "Would write") if result.mode == "plan" else ("Moved", "Wrote")
        moves, writes = (
            [f"{s.path}: {s.reason}" for s in result.steps if s.is_move == m] for m in (True, False)
        )
        yield from _section(f"{moving} to {result.quarantine}:", moves)
        yield from _section(f"{writing}:", writes)
    yield from _section("Left alone:", [f"{left.path}: {left.reason}" for left in result.left])
    yield from _section("Not mended:", [f"{place(f)}: {f.rule}: {f.message}" for f in result.remaining])
    yield from _section("For those, run:", list(dict.fromkeys(f.fix for f in result.remaining if f.fix)))
    yield _summary(result)


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield title
        yield from (f"  {line}" for line in lines[:MOST_LINES])
        if len(lines) > MOST_LINES:
            yield f"  and {len(lines) - MOST_LINES:,} more; --json lists them all"
        yield ""


def _summary(result: "FixResult") -> str:
    changes = plural(len(result.steps), "change")
    if result.mode == "undo":
        rest = f" {len(result.left):,} could not be." if result.left else ""
        return f"{changes} undone.{rest}" if result.steps or rest else "Nothing to undo for this path."
    if not result.steps:
        return "Nothing that fix can change." if result.remaining or result.left else "Nothing to fix."
    if result.mode == "plan":
        return f"{changes} planned and none made. Add --apply to go ahead."
    return f"{changes} made. The same path with --undo restores every byte."
