"""Read a whole list into columns, and note the lines that some loaders misread."""

import csv
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from dsguard.formats.list.dialects import Dialect, Row, has_suffix
from dsguard.model.columns import Indices
from dsguard.model.finding import Finding, Severity
from dsguard.text import plural

# By cause: the severity without --for, and what is wrong with such a line.
FLAWS: dict[str, tuple[Severity, str]] = {
    "utf-16": ("warning", "is UTF-16, which loaders cannot read; save the list as UTF-8"),
    "bom": ("latent", "starts with a byte order mark, which some loaders take as part of the line"),
    "crlf": ("latent", "ends in a carriage return, which some loaders take as part of the line"),
    "blank-line": ("latent", "is blank, a title or a comment, which some loaders take for an entry"),
    "tab-separator": ("latent", "has a tab before its label, where some loaders look for a space"),
    "trailing-space": (
        "latent",
        "has white space around the path or after the label, which some loaders keep",
    ),
    "space-in-path": ("latent", "has a space in its path, where some loaders end the path"),
    "backslash": ("warning", "has backslashes in its path, which separate folders only on Windows"),
    "no-entry": (
        "warning",
        "seems to be a total, a note or a row of units, but loaders take it for an entry",
    ),
    "extra-cells": ("warning", "has more cells than the other rows; quote any cell that holds the separator"),
    "open-quote": ("warning", "has a quote that is not closed, so it swallows the lines after it"),
    "non-integer-label": (
        "latent",
        "has no whole number as its label, which some loaders read as 0 or round",
    ),
}
# These concern how the file was saved. No entry is to blame, so none is dropped for them.
_OF_THE_FILE = ("utf-16", "bom", "crlf", "blank-line", "open-quote")


# Lots whose every line is as a script would print it are split in one call. Most lists have no others.
LOT_LINES = 4096
_PATH = r'[^\s"#\\\ufeff][^\s\\]*+'
_SPOTLESS = {
    "plain": re.compile(rf"(?:{_PATH} [0-9]++\n)*+").fullmatch,
    "lst": re.compile(rf"(?:[0-9]++\t[0-9.]++\t{_PATH}\n)*+").fullmatch,
}


class Entries:
    def __init__(self, lines: Iterator[str], dialect: Dialect) -> None:
        self._dialect = dialect
        self.columns: list[list[str]] = [[] for _ in range(dialect.width)]
        # The lines that have each of FLAWS.
        self.flaws: dict[str, array[int]] = defaultdict(lambda: array("q"))
        # Why the rest of the file could not be read.
        self.failure: str | None = None
        self._starts = array("q")
        if dialect.kind == "table":
            self._read_table(lines)
        else:
            self._read_lines(lines)
        # The line on which each entry starts, from 0.
        self.lines: Indices = np.array(self._starts, np.int64)

    def _read_table(self, lines: Iterator[str]) -> None:
        stop = self._dialect.skip
        try:
            for row in self._dialect.rows(lines):
                self._add(row.first, row.cells, _table_flaws(row, self._dialect))
                stop = row.stop
        except csv.Error:
            self.failure = f"line {stop + 1:,} {FLAWS['open-quote'][1]}"

    def _read_lines(self, lines: Iterator[str]) -> None:
        first, dialect = self._dialect.skip, replace(self._dialect, skip=0)
        self.flaws["blank-line"].extend(range(first))
        body = islice(lines, first, None)
        while lot := list(islice(body, LOT_LINES)):
            if not dialect.has_text and _SPOTLESS[dialect.kind](text := "".join(lot)):
                cells = text.split()
                self._starts.extend(range(first, first + len(cells) // dialect.width))
                for index, column in enumerate(self.columns):
                    own = cells[index :: dialect.width]
                    column += own if index == dialect.path else map(sys.intern, own)
            else:
                for row in dialect.rows(lot):
                    self._add(first + row.first, row.cells, _line_flaws(row, dialect))
            first += len(lot)

    def _add(self, line: int, cells: list[str], flaws: Iterable[str]) -> None:
        for cause in flaws:
            self.flaws[cause].append(line)
        if cells:
            self._starts.append(line)
            for column, cell in zip(self.columns, _fitted(cells, self._dialect), strict=True):
                # Labels repeat, and one string for each takes far less memory.
                column.append(cell if len(cell) > 8 else sys.intern(cell))


def _fitted(cells: list[str], dialect: Dialect) -> list[str]:
    """Exactly as many cells as the dialect has. Any beyond the last stay in it, so that none is lost."""
    last = dialect.width - 1
    if len(cells) > dialect.width:
        return [*cells[:last], dialect.delimiter.join(cells[last:]).rstrip(dialect.delimiter)]
    return cells + [""] * (dialect.width - len(cells))


def _line_flaws(row: Row, dialect: Dialect) -> Iterator[str]:
    line = row.line.rstrip("\r\n")
    if "\r" in row.line:
        yield "crlf"
    if not row.cells:
        yield "blank-line"
        return
    path = row.cells[dialect.path]
    if "\\" in path:
        yield "backslash"
    if dialect.kind == "plain":
        gap = line[len(path) : len(line) - len(row.cells[1])]
        if row.cells[1] and gap.endswith("\t"):
            yield "tab-separator"
        elif line != line.strip() or len(gap) > 1:
            yield "trailing-space"
        if " " in path:
            yield "space-in-path"


def _table_flaws(row: Row, dialect: Dialect) -> Iterator[str]:
    if any(map(str.strip, row.cells[dialect.width :])):
        yield "extra-cells"
    if row.stop - row.first > 1 and any(_swallows_rows(cell, dialect) for cell in row.cells):
        yield "open-quote"
    if "\\" in "".join(row.cells[dialect.path : dialect.path + 1]):
        yield "backslash"


def _swallows_rows(cell: str, dialect: Dialect) -> bool:
    later = [line.split(dialect.delimiter) for line in cell.splitlines()[1:]]
    return any(len(cells) == dialect.width and has_suffix(cells[dialect.path]) for cells in later)


def syntax_findings(
    cause: str,
    flawed: Iterable[int],
    lines: Indices,
    *,
    severity: Severity | None = None,
    is_first: bool = True,
) -> Iterator[Finding]:
    """Findings about flawed lines, for the part whose entries start on `lines`.

    The first part of a list takes those that concern the whole file.
    """
    usual, what = FLAWS[cause]
    numbers = np.fromiter(flawed, np.int64)
    if not len(numbers):
        return
    records = np.flatnonzero(np.isin(lines, numbers))
    if cause not in _OF_THE_FILE:
        numbers = lines[records]
    elif not is_first:
        return
    if cause not in _OF_THE_FILE and 2 * len(records) < len(lines):
        for record, line in zip(records.tolist(), numbers.tolist(), strict=True):
            message = f"line {line + 1:,} {what}"
            yield Finding("list-syntax", severity or usual, message, record=record, cause=cause)
    elif len(numbers):
        more = f" (and {plural(len(numbers) - 1, 'more line')})" if len(numbers) > 1 else ""
        yield Finding("list-syntax", severity or usual, f"line {numbers[0] + 1:,}{more} {what}", cause=cause)
