"""Tell from its first lines whether a text file is a list, and in which dialect."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from dsguard import storage
from dsguard.formats import filenames, formats
from dsguard.formats.list import TABLE_SUFFIXES
from dsguard.formats.list.dialects import (
    LST,
    PLAIN,
    Dialect,
    Row,
    has_suffix,
    is_image_name,
    is_number,
    table_rows,
    without_bom,
)
from dsguard.formats.list.roots import Roots

SAMPLED_LINES = 40
MAX_TITLES = 10
MAX_ID_COLUMN = 3
SOURCE_LIST = "shards.txt"
DELIMITERS = ",\t;|"
# A list of these is a list even if none of them is there.
MEDIA_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".mp4", ".avi", ".webm", ".dcm", ".nii", ".nii.gz", ".exr")
FILE_WORDS = frozenset(("image", "img", "file", "filename", "fname", "path", "filepath", "photo", "picture"))
ID_WORDS = FILE_WORDS | {"id", "name", "imageid", "uid"}


def mostly[Item](test: Callable[[Item], object], items: Sequence[Item]) -> bool:
    return 2 * sum(map(bool, map(test, items))) > len(items)


@cache
def _container_suffixes() -> tuple[str, ...]:
    return (*(suffix for found in formats().values() for suffix in found.suffixes), ".zip", "lmdb")


def is_container_name(name: str) -> bool:
    return name.lower().rstrip("/").endswith(_container_suffixes())


def is_data_name(name: str) -> bool:
    return is_image_name(name) or is_container_name(name) or name.lower().endswith(MEDIA_SUFFIXES)


def detect(file: str, lines: list[str], roots: Roots, *, forced: bool) -> Dialect | None:
    """The first dialect whose files are there; failing that, the first that clearly names data."""
    if os.path.basename(file) == SOURCE_LIST:
        return PLAIN
    likely = []
    for dialect in _candidates(file, list(without_bom(lines)), forced):
        rows = [row.cells for row in dialect.rows(lines) if len(row.cells) > dialect.path]
        names = [cells[dialect.path].strip() for cells in rows]
        if not names or mostly(_is_download, names) or (_is_annotation(file, names) and not forced):
            continue
        is_data = mostly(is_data_name, names)
        is_titled = bool(dialect.header) and _has_word(dialect.header[dialect.path], FILE_WORDS)
        root = roots.find(names, ids=dialect.has_ids, wide=is_data or is_titled or forced)
        if root.found > (0 if is_data or is_titled else 0.5):
            return dialect
        # Prose and checksum files end their lines with file names too.
        is_prose = dialect.kind == "plain" and mostly(lambda cells: " " in cells[0] and not cells[1], rows)
        if (is_data and not is_prose) or (forced and not dialect.has_ids):
            likely.append((not is_data, dialect))
    return min(likely, key=lambda entry: entry[0])[1] if likely else None


def _is_annotation(file: str, names: list[str]) -> bool:
    """Whether it holds one image's boxes, one class folder's (Tiny ImageNet), or Kaggle's dummy answers."""
    stem = filenames.stem(file)
    if stem in (f"{os.path.basename(os.path.dirname(file))}_boxes", "sample_submission"):
        return True
    return all(is_image_name(name) and filenames.stem(name) == stem for name in names)


def is_inventory(names: Sequence[str]) -> bool:
    """Whether these are images and containers of several formats, which no one loader reads."""
    others = {name.lower().rpartition(".")[2] for name in names if not is_image_name(name)}
    named = [found for found in formats().values() if any(f".{end}" in found.suffixes for end in others)]
    return len(named) > 1 and any(map(is_image_name, names))


def _is_download(name: str) -> bool:
    return any(scheme in name for scheme in ("http://", "https://", "ftp://"))


def _candidates(file: str, lines: list[str], forced: bool) -> Iterator[Dialect]:
    is_table = file.lower().endswith(TABLE_SUFFIXES)
    filled = [line.strip() for line in lines if line.strip()]
    is_numbered = mostly(lambda line: line.split()[0].isdigit() and has_suffix(line), filled)
    is_lst = is_numbered and (
        file.lower().endswith(".lst") or mostly(lambda line: line.count("\t") > 1, filled)
    )
    if is_lst and not is_table:
        yield _below_titles(LST, lines)
    tables = _tables(lines, is_table)
    yield from (table for table in tables if is_table or not _is_plain(table))
    if is_table and mostly(re.compile("[,;]").search, filled) and not forced:
        return
    plain = _plain(lines)
    names = [row.cells[0] for row in plain.rows(lines) if row.cells]
    are_paths = mostly(lambda name: has_suffix(name) or "/" in name or is_container_name(name), names)
    if are_paths or forced or (names and _lies_beside(file, names[0])):
        yield plain
    if is_numbered:
        yield _below_titles(LST, lines)
    if forced:
        yield replace(plain, has_ids=True)


def _lies_beside(file: str, name: str) -> bool:
    """Whether a name without a suffix is that of a file beside the list, unlike a class folder's."""
    path = os.path.join(os.path.dirname(file), filenames.as_path(name))
    return len(name) < 100 and "://" not in name and storage.store(file).kind(path) == "file"


def _is_plain(table: Dialect) -> bool:
    """A path, a tab and a label make a Caffe list with the wrong separator."""
    return table.delimiter == "\t" and table.path == 0 and not table.header


def _plain(lines: list[str]) -> Dialect:
    with_text = replace(PLAIN, has_text=True)
    rests = [row.cells[1] for row in with_text.rows(lines) if row.cells]
    has_text = mostly(lambda rest: not all(map(is_number, rest.split())), rests)
    return _below_titles(with_text if has_text else PLAIN, lines)


def _below_titles(dialect: Dialect, lines: list[str]) -> Dialect:
    """Pass over a title, a line count or column names above the entries."""
    rows = [row for row in dialect.rows(lines) if row.cells]
    if not mostly(has_suffix, [row.cells[dialect.path] for row in rows[1:]]):
        return dialect
    skip = 0
    for row in rows:
        name, *rest = row.cells[dialect.path :]
        if has_suffix(name) or "/" in name or (any(rest) and " " not in name):
            break
        skip = row.stop
    return replace(dialect, skip=skip)


def _tables(lines: list[str], is_table: bool) -> list[Dialect]:
    """Each way of reading the lines as a table with a column of paths, widest first."""
    tables: list[Dialect] = []
    for delimiter in DELIMITERS:
        if (is_table and delimiter == ",") or any(delimiter in line for line in lines):
            with suppress(csv.Error):
                rows = [row for row in table_rows(lines, delimiter) if row.cells]
                tables += _path_columns(rows, delimiter, is_table) if rows else []
    return sorted(tables, key=lambda table: (table.has_ids, -table.width))


def _path_columns(rows: list[Row], delimiter: str, is_table: bool) -> Iterator[Dialect]:
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda count: (counts[count], count))
    if width == 1 and not (is_table and delimiter == ","):
        return
    full = [row for row in rows if len(row.cells) >= width]
    found = []
    for column in range(width):
        cells = [row.cells[column].strip() for row in full]
        body = [cell for cell in cells[1:] if cell] or cells
        test = is_data_name if any(map(is_data_name, body)) else has_suffix
        first = next((row for row, cell in zip(full, cells, strict=True) if test(cell)), None)
        if first and mostly(test, [cell for cell in cells[full.index(first) :] if cell]):
            above = [row for row in rows if row.stop <= first.first]
            if len(above) <= MAX_TITLES:
                found.append((test is not is_data_name, _table(above, column, width, delimiter)))
    yield from (table for _, table in sorted(found, key=lambda entry: entry[0]))
    if is_table and all(unsure for unsure, _ in found):
        for column in range(min(width, MAX_ID_COLUMN)):
            table = _table(_down_to_ids(rows, column, width), column, width, delimiter)
            if table.header and _has_word(table.header[column], ID_WORDS):
                yield replace(table, has_ids=True)


def _down_to_ids(rows: list[Row], column: int, width: int) -> list[Row]:
    """The rows down to the first whose cell could be the title of a column of ids."""
    for count, row in enumerate(rows[:MAX_TITLES], 1):
        if _is_header(row, column, width) and _has_word(row.cells[column], ID_WORDS):
            return rows[:count]
    return []


def _is_header(row: Row, column: int, width: int) -> bool:
    """Unlike a title, which fills one cell."""
    return len(row.cells) > column and sum(map(bool, row.cells)) >= min(width, 2)


def _table(above: list[Row], column: int, width: int, delimiter: str) -> Dialect:
    """The header is the row above the entries that looks most like one. Any above it are titles."""
    table = Dialect("table", column, width, delimiter=delimiter)
    headers = [row for row in above if _is_header(row, column, width)]
    if not headers:
        return replace(table, skip=above[-1].stop if above else 0)
    header = max(reversed(headers), key=lambda row: _has_word(row.cells[column], ID_WORDS))
    titles = tuple(header.cells) + ("",) * (width - len(header.cells))
    return replace(table, width=len(titles), skip=header.stop, header=titles)


def _has_word(title: str, words: frozenset[str]) -> bool:
    return any(word.removesuffix("s") in words for word in filenames.words(title))
