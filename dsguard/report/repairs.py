"""The plan or the result of `fix`, as text and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from json import dumps

from dsguard.repair import FixResult
from dsguard.report.groups import place
from dsguard.text import plural, printable

MOST_LINES = 20


def as_text(result: FixResult) -> str:
    return "\n".join(map(printable, _lines(result)))


def as_json(result: FixResult) -> str:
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


def _lines(result: FixResult) -> Iterator[str]:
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


def _summary(result: FixResult) -> str:
    changes = plural(len(result.steps), "change")
    if result.mode == "undo":
        rest = f" {len(result.left):,} could not be." if result.left else ""
        return f"{changes} undone.{rest}" if result.steps or rest else "Nothing to undo for this path."
    if not result.steps:
        return "Nothing that fix can change." if result.remaining or result.left else "Nothing to fix."
    if result.mode == "plan":
        return f"{changes} planned and none made. Add --apply to go ahead."
    return f"{changes} made. The same path with --undo restores every byte."
