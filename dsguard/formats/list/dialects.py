"""How the lines of a list divide into cells, and how cells are written as lines."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import BinaryIO, Literal, NamedTuple

from dsguard import sniff

BOM = "\ufeff"
# A longer line is read as several, so that a file without line ends cannot fill the memory.
MAX_LINE = 1 << 20

is_number = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.I | re.ASCII).fullmatch
has_suffix = re.compile(r"\.(?:[A-Za-z]\w{0,9}|7z)\Z", re.ASCII).search
_IMAGE_SUFFIX = "|".join(map(re.escape, sniff.IMAGE_SUFFIXES))
IMAGE_THEN_SPACE = re.compile(rf"({_IMAGE_SUFFIX})[ \t]+", re.I)
_SUFFIX_THEN_SPACE = re.compile(r"(\.[A-Za-z]\w{0,9})[ \t]+", re.ASCII)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(sniff.IMAGE_SUFFIXES)


def encoding_of(head: bytes) -> str:
    """PowerShell and Excel save UTF-16. A byte order mark stays in the text, as BOM."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(head[:2], "utf-8")


def lines_of(stream: BinaryIO, encoding: str) -> Iterator[str]:
    """Lines with their own endings. Bytes that are not UTF-8 stay as they are, as in file names."""
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    return iter(partial(io.TextIOWrapper(stream, encoding, errors, newline="").readline, MAX_LINE), "")


class Row(NamedTuple):
    # The lines that it takes, counted from 0.
    first: int
    stop: int
    # Empty for a blank line or a comment.
    cells: list[str]
    # The line as written. Tables leave it out.
    line: str = ""


@dataclass(frozen=True)
class Dialect:
    """A "plain" line is a path and the rest; an "lst" line is an index, labels and a path."""

    kind: Literal["plain", "lst", "table"]
    path: int
    width: int
    # Lines above the first entry.
    skip: int = 0
    delimiter: str = " "
    header: tuple[str, ...] = ()
    # Whether free text follows a plain path, so that the path ends at its first suffix.
    has_text: bool = False
    # Whether the paths lack their suffixes.
    has_ids: bool = False

    @property
    def file_name(self) -> str:
        table = "list.tsv" if self.delimiter == "\t" else "list.csv"
        return {"plain": "list.txt", "lst": "list.lst", "table": table}[self.kind]

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        body = islice(without_bom(lines), self.skip, None)
        if self.kind == "table":
            yield from table_rows(body, self.delimiter, self.skip)
            return
        split = _split_lst if self.kind == "lst" else split_at_suffix if self.has_text else _split_at_labels
        for number, line in enumerate(body, self.skip):
            text = line.strip()
            is_entry = text and not (text[0] == "#" and _is_comment(text))
            yield Row(number, number + 1, split(text) if is_entry else [], line)

    def line(self, cells: Sequence[str]) -> str:
        if self.kind != "table":
            return self.delimiter.join(filter(None, cells)) + "\n"
        # The writer quotes a carriage return only if its own line ending has one.
        written = io.StringIO()
        csv.writer(written, delimiter=self.delimiter).writerow(cells)
        return written.getvalue().removesuffix("\r\n") + "\n"


PLAIN = Dialect("plain", path=0, width=2)
LST = Dialect("lst", path=2, width=3, delimiter="\t")


def without_bom(lines: Iterable[str]) -> Iterator[str]:
    """Lists that were joined with `cat` have one in the middle too."""
    return (line.removeprefix(BOM) for line in lines)


def table_rows(lines: Iterable[str], delimiter: str, skipped: int = 0) -> Iterator[Row]:
    """Raises csv.Error where a quote is never closed."""
    reader = csv.reader(lines, delimiter=delimiter)
    first = skipped
    for cells in reader:
        stop = skipped + reader.line_num
        is_entry = any(map(str.strip, cells)) and not cells[0].startswith("# ")
        yield Row(first, stop, cells if is_entry else [])
        first = stop


def _is_comment(text: str) -> bool:
    return text[1:2] in " \t#" or not is_image_name(split_at_suffix(text)[0])


def split_at_suffix(text: str) -> list[str]:
    if text[0] == '"' and (close := text.find('"', 1)) > 0:
        return [text[1:close], text[close + 1 :].strip()]
    found = IMAGE_THEN_SPACE.search(text)
    if not found and not is_image_name(text):
        found = _SUFFIX_THEN_SPACE.search(text)
    return [text[: found.end(1)], text[found.end() :]] if found else [text, ""]


def _split_at_labels(text: str) -> list[str]:
    """The path is all that comes before the numbers at the end, so it may hold spaces."""
    tokens = text.split()
    if len(tokens) == 2 and tokens[1].isdigit() and text[0] != '"':
        return tokens
    numbers = sum(1 for _ in takewhile(is_number, tokens[:0:-1]))
    path = text.rsplit(None, numbers)[0]
    if not is_image_name(path) and (at_suffix := split_at_suffix(text))[0] != text:
        return at_suffix
    return [path, text[len(path) :].lstrip()]


def _split_lst(text: str) -> list[str]:
    if "\t" in text:
        index, *labels, path = map(str.strip, text.split("\t"))
        return [index, "\t".join(filter(None, labels)), path]
    numbers = sum(1 for _ in takewhile(is_number, text.split()[:-1]))
    *head, path = text.split(None, numbers)
    return ["".join(head[:1]), "\t".join(head[1:]), path]
