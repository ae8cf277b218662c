"""Options from the caller, over those of dsguard.toml or [tool.dsguard], over the defaults."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from dsguard.api import values
from dsguard.errors import UsageError
from dsguard.model.options import Options, ShardOptions

MAX_SETTINGS_BYTES = 4 << 20
# Tried by name, since listing a folder of a million images would take seconds.
OWN_NAMES = [
    f"{stem}.{extension}"
    for stem in ("dsguard", "Dsguard", "DsGuard", "DSguard", "DSGuard", "DSGUARD")
    for extension in ("toml", "Toml", "TOML")
]


_PLAIN = {
    "SPACE": "an ordinary space",
    "QUOTATION": 'a straight quote (")',
    **dict.fromkeys(["HYPHEN", "DASH", "MINUS"], "a hyphen (-)"),
    "FULLWIDTH": "its ASCII form",
}


def _known(package: str) -> Callable[[Any], str]:
    """Rules, frameworks and formats are loaded only to check a value that was given."""

    def names() -> Collection[str]:
        return list(getattr(import_module(f"dsguard.{package}"), package)())

    return values.one_of(names)


READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["batch_size", "num_classes", "crop", "jobs", "timeout"], values.whole(1)),
    **dict.fromkeys(["max_elems", "max_pixels", "max_records", "shards"], values.whole(1)),
    **dict.fromkeys(["expect_count", "seed"], values.whole(0)),
    **dict.fromkeys(["memory", "device_memory", "max_bytes", "buffer"], values.size),
    **dict.fromkeys(["drop_last", "separate", "quick", "no_cache", "progress"], values.flag),
    **dict.fromkeys(["shuffle", "stratify", "drop_bad", "dry_run"], values.flag),
    **dict.fromkeys(["labels", "root", "cluster", "output"], values.word),
    **dict.fromkeys(["exclude", "arrays"], values.several(values.word)),
    **dict.fromkeys(["ignore", "drop"], values.several(_known("rules"))),
    **dict.fromkeys(["format", "to"], _known("formats")),
    # The rules keep a count for each process and each of its workers.
    "world_size": values.whole(1, 1_000_000),
    "loader_workers": values.whole(0, 1024),
    "framework": _known("frameworks"),
    "fail_on": values.one_of(lambda: ("error", "warning")),
    "resize": values.sides,
}
# A cluster's answers are unpickled, and a settings file may have come with a downloaded dataset.
UNSTORED = {"cluster", "output", "dry_run", "progress"}
_SCAN = frozenset(field.name for field in fields(Options))
_SHARD = frozenset(field.name for field in fields(ShardOptions))


def scan_options(given: Mapping[str, Any]) -> Options:
    chosen = _stored() | _read(given, _SCAN)
    return Options(**{name: value for name, value in chosen.items() if name in _SCAN})


def shard_options(given: Mapping[str, Any]) -> tuple[Options, ShardOptions]:
    chosen = _stored() | _read(given, _SCAN | _SHARD)
    # Here --max-elems is a limit to meet, and a quick look would not do for --drop-bad.
    scanning = {name: value for name, value in chosen.items() if name in _SCAN - {"max_elems", "quick"}}
    return Options(**scanning), ShardOptions(**{name: chosen[name] for name in _SHARD & chosen.keys()})


def _read(given: Mapping[str, Any], allowed: Collection[str], file: Path | None = None) -> dict[str, Any]:
    chosen = {}
    for key, value in given.items():
        name = key.lower().replace("-", "_")
        name = "framework" if name == "for" else name
        if file and name in UNSTORED:
            raise UsageError(f"{file}: {key} cannot be a setting; give it as an option")
        if name not in allowed:
            place = f"{file}: unknown setting" if file else "unknown option"
            raise UsageError(f"{place} {key}; {values.suggestion(name, allowed)}")
        if name in chosen:
            raise UsageError(f"{f'{file}: ' if file else ''}{key} is given twice; keep one spelling")
        try:
            if value is not None:
                chosen[name] = READERS[name](value)
        except ValueError as error:
            flag = "--for" if name == "framework" else f"--{name.replace('_', '-')}"
            raise UsageError(f"{f'{file}: {key} =' if file else flag} {value!r}: {error}") from None
    if "root" in chosen and file is not None and "://" not in chosen["root"]:
        chosen["root"] = os.path.join(file.parent, os.path.expanduser(chosen["root"]))
    return chosen


def _stored() -> dict[str, Any]:
    """The nearest settings, from the working folder upwards."""
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise UsageError("the working folder has been deleted; change to one that exists") from None
    for folder in here, *here.parents:
        for file in (folder / name for name in (*OWN_NAMES, "pyproject.toml")):
            if os.path.isfile(file) and (table := _table(file)) is not None:
                return _read(table, (_SCAN | _SHARD) - UNSTORED, file)
    return {}


def _table(file: Path) -> dict[str, Any] | None:
    own, content = file.name in OWN_NAMES, ""
    try:
        if file.stat().st_size > MAX_SETTINGS_BYTES:
            raise ValueError("is larger than 4 MiB")
        # Another project's file is none of our business, even if it is broken.
        if not own and b"dsguard" not in file.read_bytes():
            return None
        import tomllib

        document = tomllib.loads(content := file.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        advice = _lookalike(content, error) or "Settings must be TOML, saved as UTF-8."
        raise UsageError(f"{file}: {error}. {advice}") from None
    tools = document.get("tool")
    table = tools.get("dsguard") if isinstance(tools, dict) else None
    if own and (table is None or len(document) > 1):
        table = document["dsguard"] if list(document) == ["dsguard"] else document
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{file}: the settings must be a table, such as [tool.dsguard]")
    return table


def _lookalike(content: str, error: Exception) -> str | None:
    """Name a character on the faulty line that came with text from a web page or a word processor."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    line = content.split("\n")[int(place[1]) - 1] if place else content.rstrip("\n").rpartition("\n")[2]
    column = int(place[2]) - 1 if place else 0
    for character in line[column : column + 1] + line:
        name = "" if character.isascii() else unicodedata.name(character, "")
        if unicodedata.category(character) == "Cf":
            step = "delete it"
        elif plain := next((plain for word, plain in _PLAIN.items() if word in name), None):
            step = f"type {plain} in its place"
        else:
            continue
        return f"That line has the character U+{ord(character):04X} ({name.lower()}); {step}."
    return None
