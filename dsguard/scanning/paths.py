"""From what the user typed to files and folders."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase, translate
from itertools import islice

from braceexpand import braceexpand

from dsguard import storage, text
from dsguard.errors import UsageError
from dsguard.formats.filenames import as_path
from dsguard.storage import Listing

MAX_EXPANSIONS = 1_000_000
QUARANTINE = ".dsguard-quarantine"
UNFINISHED = "dsguard-partial"
# Folders that hold a tool's own state, and never data.
SKIPPED = (
    QUARANTINE,
    UNFINISHED,
    "/.git",
    "/.hg",
    "/.svn",
    "/.dvc",
    "/.cache/huggingface",
    "/dsguard.origins",
)


@dataclass(frozen=True)
class Named:
    folders: list[str]
    # A file that a brace pattern names is here even if it does not exist, so that it gets a finding.
    files: list[str]


def resolve(paths: Sequence[str]) -> Named:
    if not paths:
        raise UsageError("give the path of at least one dataset")
    named = Named([], [])
    for path in dict.fromkeys(map(normalise, paths)):
        kind = storage.store(path).kind(path)
        if kind == "special":
            raise UsageError(f"{path} is a pipe, socket or device; save its data to a file first")
        if kind is not None:
            (named.folders if kind == "folder" else named.files).append(path)
        elif matches := _expand(path):
            named.files.extend(matches)
        else:
            raise UsageError(f"{path}: no such file or folder")
    return named


def normalise(path: str) -> str:
    if not path:
        raise UsageError("a path is empty; check that its variable is set")
    path = path.removeprefix("file://")
    if not storage.is_url(path):
        return re.sub("/+", "/", path).rstrip("/") or "/"
    # The message leaves the URL out, or it would do the leaking itself.
    if re.match(r"[^/]*//(?:[^/]*@|[^/]*:(?!\d+(?:/|$)).*@)|.*\?.*=", path):
        raise UsageError(
            "a URL holds credentials or a query, which would end up in reports and manifests; "
            "give credentials through the environment or fsspec's configuration"
        )
    return path.rstrip("/")


def _expand(pattern: str) -> list[str]:
    store = storage.store(pattern)
    try:
        paths = list(islice(braceexpand(pattern, escape=False), MAX_EXPANSIONS + 1))
    except ValueError:
        paths = [pattern]
    if len(paths) > MAX_EXPANSIONS:
        raise UsageError(f"{pattern} names more than {MAX_EXPANSIONS:,} files; give their folder instead")
    if paths != [pattern]:
        return paths if any(store.kind(path) for path in paths) else []
    folder, name = os.path.split(pattern)
    if "*" not in name or store.kind(folder or ".") != "folder":
        return []
    matches = (
        found for found in store.walk(folder or ".").files if "/" not in found and fnmatchcase(found, name)
    )
    return [os.path.join(folder, found) for found in sorted(matches, key=text.natural)]


def visible(listing: Listing, exclude: Sequence[str]) -> Listing:
    """A listing without what `exclude` matches, or lies in a folder that it matches or that is skipped."""
    excluded = excluder(exclude)
    hidden: set[str] = set()
    for folder in sorted(listing.folders, key=len):
        if os.path.dirname(folder) in hidden or f"/{folder}".endswith(SKIPPED) or excluded(folder):
            hidden.add(folder)
    if not hidden and not exclude:
        return listing

    def kept(paths: list[str]) -> list[str]:
        inside = [path for path in paths if path.rpartition("/")[0] not in hidden]
        return [path for path in inside if not excluded(path)] if exclude else inside

    return Listing(
        kept(listing.files),
        [folder for folder in listing.folders if folder not in hidden],
        kept(listing.specials),
        {folder: reason for folder, reason in listing.failures.items() if folder not in hidden},
    )


def excluder(exclude: Sequence[str]) -> Callable[[str], bool]:
    """A test of whether --exclude matches a relative path itself."""
    if not exclude:
        return lambda path: False
    patterns = (translate(as_path(pattern).removeprefix("./").rstrip("/")) for pattern in exclude)
    matches = re.compile("|".join(patterns)).match
    return lambda path: any(map(matches, _tails(path)))


def lineage(path: str) -> Iterator[str]:
    """A relative path, then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _tails(path: str) -> Iterator[str]:
    """A pattern may match from any folder down, as in .gitignore."""
    while path:
        yield path
        path = path.partition("/")[2]
