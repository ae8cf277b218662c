"""A rule's manual, or what lies behind a crash message."""

import os
import re
from difflib import get_close_matches

from dsguard.errors import UsageError
from dsguard.explain import logs
from dsguard.explain.diagnosis import diagnosis
from dsguard.explain.manual import as_text
from dsguard.rules import rules

_LOG_NAME = re.compile(r"\S*\.(log|txt|out|err|INFO)(\.gz)?|[./~]\S*/\S*")


def explain(what: str) -> str:
    """`what` is a rule's name, the path of a log, "-" for standard input, or a message."""
    if rule := rules().get(what.strip().lower().replace("_", "-")):
        return as_text(rule)
    if not what.strip():
        return "\n".join(f"{rule.name:<22} {rule.summary}" for rule in rules().values())
    is_log = what == "-" or os.path.exists(what)
    reading = logs.read(logs.chunks_of(what)) if is_log else logs.read_message(what)
    if reading.sightings:
        return diagnosis(reading)
    if not is_log and _LOG_NAME.fullmatch(what):
        raise UsageError(f"{what}: no such file")
    close = [] if is_log else get_close_matches(what, rules(), 1, cutoff=0.7)
    lines = [
        f"Unknown: {'the log holds no message' if is_log else 'that is no rule, and no message'} that "
        "dsguard knows.",
        *(f"Did you mean `dsguard explain {name}`?" for name in close),
        "That does not clear the data. `dsguard scan PATH` checks it, and `dsguard explain` lists the rules.",
    ]
    return "\n".join(lines)
