"""From a list file to its parts."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dsguard import storage
from dsguard.errors import StorageError
from dsguard.formats import filenames, loose
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.list import FORMAT
from dsguard.formats.list.detect import (
    SAMPLED_LINES,
    SOURCE_LIST,
    detect,
    is_container_name,
    is_inventory,
    mostly,
)
from dsguard.formats.list.dialects import BOM, Dialect, encoding_of, is_image_name, lines_of, split_at_suffix
from dsguard.formats.list.entries import Entries, syntax_findings
from dsguard.formats.list.meaning import (
    Labels,
    Meaning,
    find_labels,
    misspelt_classes,
    split_column,
    text_fields,
)
from dsguard.formats.list.roots import Root, Roots, with_suffixes
from dsguard.model.columns import Array, Blobs, Columns, Indices, Mask
from dsguard.model.finding import Finding, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import Part
from dsguard.model.splits import is_split_name, split_in
from dsguard.model.traits import ANNOTATIONS
from dsguard.text import as_argument, clipped, command

SAMPLED_BYTES = 64 << 10
SAMPLED_NAMES = 10_000
CLASS_FILES = ("classes.txt", "synsets.txt")
MAX_CLASS_FILE = 16 << 20
# Cells that table readers take for a missing value.
NO_VALUE = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"))
# With more lines than this that name no image, they are no slips.
MAX_ODD_LINES = 20
TITLES = {"plain": "a list of paths", "lst": "an MXNet list", "table": "a table of paths"}
PAIRED = "each of its lines pairs several files, and a shard would hold only one of them; pack them as tar"


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    meaning: Meaning
    # Every column but the paths, under its number.
    cells: Columns
    # The line on which each record starts, from 0.
    lines: Indices
    # The command to try if none of its files was found.
    rooting: str | None


def survey(file: str, hints: Hints) -> list[Part]:
    forced = hints.format == FORMAT.name
    if filenames.litter(file) or filenames.is_readme(file):
        raise NotThisFormatError
    roots = Roots(file, hints.root)
    with storage.open_file(file) as opened:
        head = opened.read(0, SAMPLED_BYTES)
        encoding = encoding_of(head)
        sample = list(lines_of(io.BytesIO(head), encoding))
        if len(head) < opened.size and len(sample) > 1:
            sample.pop()
        sample = sample[: _lines_to_sample(sample)]
        is_text = sample and "\0" not in sample[0]
        dialect = detect(file, sample, roots, forced=forced) if is_text else None
        if dialect is None:
            raise NotThisFormatError
        entries = Entries(lines_of(opened.stream(), encoding), dialect)
    if not len(entries.lines) or (not forced and is_inventory(entries.columns[dialect.path])):
        raise NotThisFormatError
    if dialect.kind != "table" and sample[0].startswith(BOM):
        entries.flaws["bom" if encoding == "utf-8" else "utf-16"].append(0)
    return _Survey(file, hints, roots, dialect, entries).parts()


def _lines_to_sample(lines: list[str]) -> int:
    filled = [number for number, line in enumerate(lines, 1) if line.strip(" ,;\t\r\n")][:SAMPLED_LINES]
    return filled[-1] if filled else 0


class _Survey:
    def __init__(self, file: str, hints: Hints, roots: Roots, dialect: Dialect, entries: Entries) -> None:
        self._file, self._hints, self._roots = file, hints, roots
        self._dialect, self._entries = dialect, entries
        self._columns = entries.columns
        self._names = roots.relative([roots.cleaned(name.strip()) for name in entries.columns[dialect.path]])
        self._sample = self._names[:: len(self._names) // SAMPLED_NAMES + 1]

    def parts(self) -> list[Part]:
        is_bare = self._dialect.kind == "plain" and not any(self._columns[1])
        if is_bare and (os.path.basename(self._file) == SOURCE_LIST or self._names_containers()):
            return [self._source_list()]
        return [part for split, rows in self._splits().items() for part in self._parts_of(split, rows)]

    def _names_containers(self) -> bool:
        if mostly(is_container_name, self._sample):
            return True
        # An LMDB is a folder of any name.
        first = self._names[0]
        return not is_image_name(first) and storage.exists(
            os.path.join(self._roots.find([first], wide=False).folder, first, "data.mdb")
        )

    def _source_list(self) -> Part:
        root = self._roots.find(self._names)
        paths = (name if storage.is_url(name) else os.path.join(root.folder, name) for name in self._names)
        findings = self._syntax(self._entries.lines, is_first=True)
        return Part(
            FORMAT.name,
            self._file,
            records=0,
            inferred=f"a source list with paths from {root.folder or '.'}",
            members=tuple(path if storage.is_url(path) else os.path.normpath(path) for path in paths),
            findings=tuple(replace(finding, record=None) for finding in findings),
        )

    @cached_property
    def _split_column(self) -> int | None:
        return split_column(self._dialect, self._columns)

    def _splits(self) -> dict[str, Indices]:
        if self._split_column is not None:
            cells = self._columns[self._split_column]
            splits = [split_in(cell) or cell.strip().lower() or "unassigned" for cell in cells]
        elif self._spans_splits():
            splits = [split or "unassigned" for split in filenames.splits_by_folder(self._names)]
        else:
            return {"": np.arange(len(self._names))}
        rows = defaultdict(list)
        for row, split in enumerate(splits):
            rows[split].append(row)
        return {split: np.array(members) for split, members in rows.items()}

    def _spans_splits(self) -> bool:
        """Whether one list, such as labels.csv, covers the folders train/ and val/."""
        *folders, name = self._file.split("/")
        if split_in(name) or any(map(is_split_name, folders[-1:])):
            return False
        splits = set(filenames.splits_by_folder(self._sample))
        return len(splits) > 1 and None not in splits

    @cached_property
    def _partners(self) -> dict[int, list[str]]:
        """Other columns that name images, such as masks."""
        partners = {}
        for index, cells in enumerate(self._columns):
            if index != self._dialect.path and mostly(self._first_image, cells[:SAMPLED_LINES]):
                names = self._roots.relative([self._roots.cleaned(self._first_image(cell)) for cell in cells])
                if self._roots.find(names, wide=False).found and names != self._names:
                    partners[index] = names
        return partners

    def _first_image(self, cell: str) -> str:
        name = cell.strip()
        if name and self._dialect.kind == "plain":
            name = split_at_suffix(name)[0]
        return name if is_image_name(name) else ""

    @cached_property
    def _class_names(self) -> tuple[str, ...]:
        for name in CLASS_FILES:
            with suppress(StorageError), storage.open_file(os.path.join(self._roots.folder, name)) as opened:
                text = opened.read(0, MAX_CLASS_FILE).decode("utf-8-sig", "surrogateescape")
                return tuple(filter(None, map(str.strip, text.split("\n"))))
        return ()

    @cached_property
    def _meaning(self) -> Meaning:
        dialect, columns = self._dialect, self._columns
        used = {dialect.path, self._split_column, 0 if dialect.kind == "lst" else None}
        free = [index for index in range(dialect.width) if index not in used]
        unpaired = [index for index in free if index not in self._partners]
        labels = find_labels(dialect, columns, unpaired, self._hints.labels, self._class_names)
        left = [index for index in free if labels is None or index not in labels.columns]
        all_images = dialect.has_ids or mostly(is_image_name, self._sample)
        return Meaning(all_images, labels, text_fields(dialect, columns, left))

    @cached_property
    def _annotates(self) -> bool:
        """Whether files often have several rows that differ in more than a class, such as boxes."""
        labels, columns = self._meaning.labels, list(self._meaning.texts.values())
        columns += labels.columns if labels and labels.width != 1 else ()
        if not columns:
            return False
        rows = set(zip(self._names, *(self._columns[index] for index in columns), strict=True))
        return len(set(self._names)) <= 0.9 * len(rows)

    @cached_property
    def _labels(self) -> Array | None:
        labels = self._meaning.labels
        if labels is None or labels.width is None:
            return None
        return labels.dense(labels.texts([self._columns[index] for index in labels.columns]))

    @cached_property
    def _cells(self) -> dict[str, Blobs]:
        others = (index for index in range(self._dialect.width) if index != self._dialect.path)
        return {str(index): Blobs.of_text(self._columns[index]) for index in others}

    def _parts_of(self, split: str, rows: Indices) -> Iterator[Part]:
        part = self._part(self._names, split, rows, self._meaning)
        findings = [*self._syntax(part.layout.lines, is_first=rows[0] == 0), *self._bad_labels(rows)]
        findings += syntax_findings("no-entry", self._odd_lines(part), part.layout.lines)
        findings += misspelt_classes(self._meaning.labels) if rows[0] == 0 else ()
        yield replace(part, findings=(*findings, *part.findings))
        for index, names in self._partners.items():
            named = rows[[bool(names[row]) for row in rows.tolist()]]
            title = self._dialect.header[index] if self._dialect.header else f"column {index + 1}"
            if len(named):
                partner = self._part(names, split, named, Meaning(all_images=True))
                yield replace(partner, name=f"{split} {title}".strip(), batched=False)

    def _part(self, every_name: list[str], split: str, rows: Indices, meaning: Meaning) -> Part:
        names = [every_name[row] for row in rows.tolist()]
        has_ids = self._dialect.has_ids and every_name is self._names
        root = self._roots.find(names, ids=has_ids, split=split or None)
        if has_ids:
            names = with_suffixes(names, root.folder)
        labels = None if meaning.labels is None or self._labels is None else self._labels[rows]
        cells: Columns = {name: column[rows] for name, column in self._cells.items()}
        rooting = (
            None if root.found else command(["dsguard", "scan", as_argument(self._file), "--root", "DIR"])
        )
        described = f" with {meaning.labels}" if meaning.labels else ""
        return Part(
            FORMAT.name,
            self._file,
            records=len(names),
            name=split,
            split=split or None,
            signature=repr((self._dialect.kind, self._dialect.header)),
            inferred=f"{TITLES[self._dialect.kind]}{described}, from {root.folder or '.'}",
            classes=self._classes(meaning.labels),
            loose=loose.files_in(root.folder, names, labels),
            seekable=True,
            # A table's loader reads it whole and shuffles. The other lists are packed or read in order.
            ordered=self._dialect.kind != "table",
            immovable=PAIRED if self._partners else None,
            traits={ANNOTATIONS: "has several rows for a file"} if self._annotates else {},
            findings=(*_rootless(root, rooting), *_litter(names)),
            layout=Layout(self._dialect, meaning, cells, self._entries.lines[rows], rooting),
        )

    def _classes(self, labels: Labels | None) -> tuple[str, ...]:
        if labels is None or labels.classes:
            return labels.classes if labels else ()
        return self._class_names if (labels.dtype, labels.width) == ("int64", 1) else ()

    def _syntax(self, lines: Indices, *, is_first: bool) -> Iterator[Finding]:
        for cause, flawed in self._entries.flaws.items():
            yield from syntax_findings(cause, flawed, lines, is_first=is_first)
        if self._entries.failure and is_first:
            yield unchecked(self._entries.failure)

    def _odd_lines(self, part: Part) -> list[int]:
        """The lines of a list of images that name no file at all."""
        assert part.loose is not None
        if self._dialect.has_ids or not self._meaning.all_images or not self._rows_without_suffix:
            return []
        lines = self._entries.lines[self._rows_without_suffix].tolist()
        names = (self._names[row] for row in self._rows_without_suffix)
        paths = (name and os.path.join(part.loose.root, name) for name in names)
        return [line for line, path in zip(lines, paths, strict=True) if not (path and storage.exists(path))]

    @cached_property
    def _rows_without_suffix(self) -> list[int]:
        rows = [row for row, name in enumerate(self._names) if "." not in name and "/" not in name]
        return rows if len(rows) <= MAX_ODD_LINES else []

    def _bad_labels(self, rows: Indices) -> Iterator[Finding]:
        """A few lines without a number are a slip. Words or fractions throughout may well be meant."""
        lines, labels = self._entries.lines[rows], self._meaning.labels
        absent = np.zeros(len(rows), bool)
        if labels is not None and self._labels is not None:
            absent |= np.isnan(self._labels[rows]).reshape(len(rows), -1).all(axis=1)
            if not absent.all():
                words = list(self._words_among_classes(rows, absent, labels))
                blank = np.setdiff1d(np.flatnonzero(absent), [finding.record or 0 for finding in words])
                yield from words
                yield from syntax_findings("non-integer-label", lines[blank], lines, severity="warning")
        if self._dialect.kind == "plain" and any(self._columns[1]):
            odd = {text for text in set(self._columns[1]) if not _is_whole(text)}
            flawed = np.fromiter(map(odd.__contains__, self._columns[1]), bool)[rows]
            yield from syntax_findings("non-integer-label", lines[flawed & ~absent], lines)

    def _words_among_classes(self, rows: Indices, absent: Mask, labels: Labels) -> Iterator[Finding]:
        """Unlike a blank, which may mean "unlabelled", a word stops a loader or is read as class 0."""
        assert self._labels is not None
        if len(labels.columns) > 1 or labels.classes or (np.nan_to_num(self._labels[rows]) % 1).any():
            return
        for record in np.flatnonzero(absent).tolist():
            cell = self._columns[labels.columns[0]][rows[record]].strip()
            if cell.lower() not in NO_VALUE:
                line = self._entries.lines[rows[record]] + 1
                message = f"line {line:,} has the label {clipped(cell, 40)!r}, where the others are numbers"
                yield Finding("label-range", "error", message, record=record, cause="not-a-number")


def _is_whole(text: str) -> bool:
    whole, _, fraction = text.removeprefix("-").partition(".")
    return whole.isdigit() and not fraction.strip("0")


def _rootless(root: Root, rooting: str | None) -> Iterator[Finding]:
    if rooting:
        message = (
            f"its paths lead nowhere from {root.folder or '.'}; give the folder they start from with --root"
        )
        yield Finding("file-missing", "warning", message, fix=rooting, cause="no-root")


def _litter(names: Sequence[str]) -> Iterator[Finding]:
    for record, name in enumerate(names):
        if not is_image_name(name) and (what := filenames.litter(name)):
            yield Finding("stray-file", "error", f"is {what}, but the list names it as data", record=record)
