"""Which files are shards of one dataset, and of which split. Names and signatures decide; no I/O."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dsguard.formats.filenames import nested_split
from dsguard.model.finding import Finding
from dsguard.model.parts import Part
from dsguard.model.splits import is_split_name, split_in

MAX_MISSING_NAMED = 1000

_EXTENSIONS = r"(?P<tail>(?:[._][A-Za-z]\w*)*)"
_JOB_ID = r"(?:-[0-9a-f]{16,}|-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?:[-.]c\d+)?)?"
_NUMBERED = (
    re.compile(
        rf"(?P<head>.*?)(?P<number>\d{{1,9}})(?P<of>[-_]of[-_]\d{{1,9}}){_JOB_ID}{_EXTENSIONS}", re.ASCII
    ),
    re.compile(rf"(?P<head>.*?)(?P<number>\d{{1,9}})(?P<of>){_JOB_ID}{_EXTENSIONS}", re.ASCII),
)


@dataclass(frozen=True)
class Series:
    """Files whose names differ only in a number."""

    folder: str
    head: str
    of: str
    tail: str

    @property
    def pattern(self) -> str:
        return os.path.join(self.folder, f"{self.head}*{self.of}{'*' if self.of else ''}{self.tail}")


@dataclass(frozen=True)
class Siblings:
    path: str
    parts: list[Part]
    gaps: list[Finding]


def group(parts: Sequence[Part]) -> Iterator[Siblings]:
    numbered: dict[tuple[Series, str | None], list[tuple[str, Part]]] = defaultdict(list)
    for part in parts:
        folder, name = os.path.split(part.path)
        if match := _numbered(name):
            series = Series(folder, match["head"], match["of"], match["tail"])
            numbered[series, split_in(name)].append((match["number"], part))
        else:
            yield Siblings(part.path, [part], [])
    for (series, _), members in numbered.items():
        digits = sorted({number for number, _ in members}, key=int)
        if not _is_run(series, digits):
            yield from (Siblings(part.path, [part], []) for _, part in members)
            continue
        # Checkpoints are numbered too, and are kept only for some epochs.
        are_weights = all(part.signature is not None and not part.batched for _, part in members)
        gaps = [] if are_weights and not series.of else _gaps(series, digits)
        for alike in _by_content([part for _, part in sorted(members, key=lambda member: int(member[0]))]):
            yield Siblings(series.pattern if len(alike) > 1 else alike[0].path, alike, gaps)
            gaps = []


def _numbered(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(name) for pattern in _NUMBERED)), None)


def number_in(path: str) -> int | None:
    match = _numbered(os.path.basename(path))
    return int(match["number"]) if match else None


def _is_run(series: Series, digits: list[str]) -> bool:
    """Shards are numbered densely or with padding, unlike cifar10 and cifar100, or data_32 and data_64."""
    first, last = int(digits[0]), int(digits[-1])
    return bool(series.of) or digits[0].startswith("0") or 2 * len(digits) > last - first


def _by_content(parts: list[Part]) -> list[list[Part]]:
    kinds: dict[object, list[Part]] = defaultdict(list)
    for part in parts:
        if part.signature is not None:
            kinds[part.format, part.name, part.split, part.signature].append(part)
    # A file too damaged to tell joins the majority, in its own place.
    largest = {id(part) for alike in sorted(kinds.values(), key=len)[-1:] for part in alike}
    others = [alike for alike in kinds.values() if id(alike[0]) not in largest]
    return [[part for part in parts if part.signature is None or id(part) in largest], *others]


def _gaps(series: Series, digits: list[str]) -> list[Finding]:
    numbers = set(map(int, digits))
    first, last = min(numbers), max(numbers)
    if series.of:
        total = int(series.of[4:])
        first = int(0 not in numbers and total in numbers)
        last = first + total - 1
    elif 2 * len(numbers) <= last - first:
        return []
    absent = (number for number in range(first, last + 1) if number not in numbers)
    return [
        Finding(
            "file-missing",
            "error" if series.of else "warning",
            f"is missing from the shards numbered {first} to {last}",
            file=os.path.join(
                series.folder, f"{series.head}{number:0{len(digits[0])}}{series.of}{series.tail}"
            ),
        )
        for _, number in zip(range(MAX_MISSING_NAMED), absent, strict=False)
    ]


def split_of(path: str, top: str, own: str | None) -> str | None:
    """The split by the folders from `top` down, the file's name and its content: "fold1-train"."""
    *folders, name = [os.path.basename(top), *path.removeprefix(top).strip("/").split("/")]
    named = [split_in(folder) for folder in folders if is_split_name(folder)]
    return nested_split(*named, split_in(name), own)
