"""What the columns of a list stand for: labels, classes, a split or text."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dsguard.errors import UsageError
from dsguard.formats import filenames
from dsguard.formats.list.dialects import Dialect, is_number
from dsguard.model.columns import Array, Blobs
from dsguard.model.finding import Finding
from dsguard.model.records import Field, Role
from dsguard.model.splits import is_split_name
from dsguard.text import plural, some

LABEL_WORDS = ("label", "class", "category", "target", "species", "breed", "diagnosis")
SPLIT_WORDS = frozenset(("split", "set", "subset", "partition", "phase", "usage", "stage"))
MAX_SPLITS = 20
# Whole numbers up to this are exact in float64, through which they are parsed.
MAX_EXACT = 2**53
# Up to this many rows, a column titled as labels holds classes even if no two rows share one.
FEW_ROWS = 100


@dataclass(frozen=True)
class Labels:
    """How cells become labels. Several cells, or several numbers in one, make a vector."""

    columns: tuple[int, ...]
    dtype: str = "int64"
    # None where rows differ in it.
    width: int | None = 1
    # Given if the cells name classes.
    classes: tuple[str, ...] = ()
    decimal_comma: bool = False

    def texts(self, columns: Sequence[Sequence[str]]) -> Sequence[str]:
        """`columns` are just those of the labels."""
        return columns[0] if len(columns) == 1 else list(map(" ".join, zip(*columns, strict=True)))

    def numbers(self, text: str) -> list[float] | None:
        tokens = (text.replace(",", ".") if self.decimal_comma else text).split()
        return list(map(float, tokens)) if tokens and all(map(is_number, tokens)) else None

    def dense(self, texts: Sequence[str]) -> Array:
        """A row that has no label gets NaN."""
        assert self.width is not None
        distinct = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        codes = np.fromiter(map(distinct.__getitem__, texts), np.int64, len(texts))
        if self.classes:
            number = {name: code for code, name in enumerate(self.classes)}
            return np.array([number.get(text.strip(), np.nan) for text in distinct], self.dtype)[codes]
        absent = [np.nan] * self.width
        lines = np.array([self.numbers(text) or absent for text in distinct]).reshape(-1, self.width)
        with np.errstate(over="ignore"):
            return (lines[:, 0] if self.width == 1 else lines).astype(self.dtype)[codes]

    def field(self, texts: Sequence[str]) -> Field:
        if self.width is not None:
            return Field(Role.LABEL, self.dense(texts))
        with np.errstate(over="ignore"):
            rows = (np.array(self.numbers(text) or [np.nan], self.dtype).tobytes() for text in texts)
            return Field(Role.LABEL, Blobs.of(rows), dtype=self.dtype)

    def __str__(self) -> str:
        if self.classes:
            return plural(len(self.classes), "class", "classes")
        return "labels" if self.width == 1 else f"{self.width or 'several'} labels each"


@dataclass(frozen=True)
class Meaning:
    # Whether a loader decodes every file as an image. Otherwise only those that look like one are checked.
    all_images: bool
    labels: Labels | None = None
    # The other columns that a conversion carries over, by the names of their fields.
    texts: dict[str, int] = field(default_factory=dict)


def split_column(dialect: Dialect, columns: list[list[str]]) -> int | None:
    for index, cells in enumerate(columns if dialect.kind == "table" else ()):
        words = filenames.words(dialect.header[index]) if dialect.header else []
        distinct = {cell.strip() for cell in set(cells)} - {""}
        if index != dialect.path and 0 < len(distinct) <= MAX_SPLITS and set(words).isdisjoint(LABEL_WORDS):
            enough = all if SPLIT_WORDS.isdisjoint(words) else any
            if enough(map(is_split_name, distinct)):
                return index
    return None


def find_labels(
    dialect: Dialect, columns: list[list[str]], free: list[int], named: str | None, classes: Sequence[str]
) -> Labels | None:
    """`free` are the columns without another role, and `classes` the names in a file beside the list."""
    chosen, is_titled = _label_columns(dialect, columns, free, named)
    if not chosen:
        return None
    labels = Labels(chosen, decimal_comma=dialect.delimiter == ";")
    counts = Counter(labels.texts([columns[index] for index in chosen]))
    rows = counts.total()
    empty = sum(counts.pop(text) for text in list(counts) if not text.strip())
    if 2 * empty > rows:
        return None
    numbers = {text: parsed for text in counts if (parsed := labels.numbers(text))}
    words = sum(count for text, count in counts.items() if text not in numbers)
    names = {text.strip() for text in counts}
    if words and names <= set(classes):
        return replace(labels, dtype="float64" if empty else "int64", classes=tuple(classes))
    if numbers and words <= max(rows // 10, min(3, rows // 2)):
        return _numeric(
            labels, list(numbers.values()), complete=not words + empty, is_lst=dialect.kind == "lst"
        )
    are_words = is_titled or not any(" " in name for name in names)
    if len(chosen) == 1 and are_words and (2 * len(names) <= rows or (is_titled and rows <= FEW_ROWS)):
        return replace(labels, dtype="float64" if empty else "int64", classes=tuple(sorted(names)))
    return None


def _numeric(labels: Labels, rows: list[list[float]], *, complete: bool, is_lst: bool) -> Labels:
    widths = set(map(len, rows))
    whole = complete and all(value.is_integer() and abs(value) <= MAX_EXACT for row in rows for value in row)
    # The labels of an .lst file are on their way into RecordIO, which holds float32.
    dtype = "int64" if whole else "float32" if is_lst else "float64"
    return replace(labels, dtype=dtype, width=widths.pop() if len(widths) == 1 else None)


def _label_columns(
    dialect: Dialect, columns: list[list[str]], free: list[int], named: str | None
) -> tuple[tuple[int, ...], bool]:
    """The columns that may hold labels, and whether their title says that they do."""
    if not dialect.header:
        return tuple(free), False
    titles = {index: dialect.header[index].strip() for index in free if dialect.header[index].strip()}
    if named is not None:
        if named not in titles.values():
            raise UsageError(f"--labels {named} is not among its columns: {some([*titles.values()], 8)}")
        return (next(index for index in titles if titles[index] == named),), True
    words = {index: filenames.words(title) for index, title in titles.items()}
    for word in LABEL_WORDS:
        plurals = (word, f"{word}s", f"{word}es")
        if titled := [index for index in titles if not set(plurals).isdisjoint(words[index])]:
            return (min(titled, key=lambda index: len(words[index])),), True
    rest = [index for index in titles if words[index] not in (["id"], ["index"], ["unnamed", "0"])]
    is_one_hot = all(set(columns[index]) <= {"0", "1", "0.0", "1.0"} for index in rest)
    return tuple(rest if len(rest) == 1 or is_one_hot else ()), False


def misspelt_classes(labels: Labels | None) -> Iterator[Finding]:
    """Single letters are left out, since "A" and "a" are often classes of their own."""
    spellings = defaultdict(list)
    for name in labels.classes if labels else ():
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
    for plain, names in spellings.items():
        if len(set(names)) > 1 and len(plain) > 2:
            message = f"{some(list(map(ascii, names)))} differ only in spelling, but are separate classes"
            yield Finding("class-mismatch", "warning", message, cause="spelling")


def text_fields(dialect: Dialect, columns: list[list[str]], left: list[int]) -> dict[str, int]:
    fields: dict[str, int] = {}
    for index in left:
        title = dialect.header[index].strip() if dialect.header else "text"
        if title == "label" and "text" not in dialect.header:
            title = "text"
        if any(columns[index]):
            taken = not title or title in fields or title in ("image", "data", "label")
            fields[f"{title or 'column'}_{index + 1}" if taken else title] = index
    return fields
