"""What it means when an array has another length than the main input beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsguard import text
from dsguard.formats.arrays import names
from dsguard.formats.arrays.names import Meaning
from dsguard.model.finding import Finding, Severity

# Up to this many rows, a table's length comes close to the number of records by chance.
CHANCE_ROWS = 1000


@dataclass(frozen=True)
class Candidate:
    """An array as the inference sees it. `dtype` is as in ArrayInfo."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    meaning: Meaning = Meaning.NONE

    @property
    def rows(self) -> int:
        return self.shape[0]

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint", "bool"))


def count_mismatch(array: Candidate, main: Candidate, severity: Severity) -> Finding:
    message = f"has {text.plural(array.rows, 'row')}, but {main.name} has {main.rows:,}"
    if _is_transposed(array, main):
        message += "; one of them seems to have its records along the last axis"
    return Finding("count-mismatch", severity, message, array=array.name)


def is_one_sample(main: Candidate, scope: Sequence[Candidate]) -> bool:
    """Whether the main array is a single picture or volume, so that its rows are no records."""
    labels = [array for array in scope if array.meaning is Meaning.LABEL]
    if len(main.shape) < 3 or any(label.shape[:1] == main.shape[:1] != label.shape[1:2] for label in labels):
        return False
    if len(main.shape) == 3 and main.dtype == "uint8" and main.shape[2] in (3, 4) and main.shape[1] >= 16:
        return True
    singular = names.words_of(names.leaf_of(main.name)) in (["image"], ["img"])
    return any(
        (len(label.shape) > 1 and label.shape[label.rows == 1 :] == main.shape[1:] and main.rows <= 4)
        or (label.shape == (1,) and singular)
        for label in labels
        if label.rows != main.rows
    )


def judge(
    others: Sequence[Candidate], main: Candidate, members: Sequence[Candidate]
) -> tuple[list[Finding], Candidate | None]:
    """The findings about arrays outside a row set, and the first array that might belong inside."""
    labelled = any(array.meaning is Meaning.LABEL for array in members)
    ragged = any(array.meaning is Meaning.INDEX for array in others)
    findings, doubted = [], []
    for array in others:
        if array.rows == main.rows or array.meaning is Meaning.INDEX:
            continue
        if array.meaning is Meaning.LABEL:
            severity = _label_severity(array, main, plain=not labelled and not ragged)
        else:
            severity = _other_severity(array, main)
        if severity:
            findings.append(count_mismatch(array, main, severity))
        if severity or _is_rival(array, main, labelled):
            doubted.append(array)
    return findings, next(iter(doubted), None)


def _label_severity(label: Candidate, main: Candidate, *, plain: bool) -> Severity | None:
    certain = main.meaning is Meaning.INPUT
    if _is_near(label, main):
        return "error" if certain or not _is_axis(label, main) else None
    if label.dtype == "string" and 2 * label.rows <= main.rows:
        return None
    if _is_axis(label, main) and names.leaf_of(label.name) == "y" and names.leaf_of(main.name) not in "xX":
        return None
    if not plain:
        return "warning" if main.rows <= 2 * label.rows <= 4 * main.rows else None
    return "error" if certain and label.rows != 1 and not _is_transposed(label, main) else "warning"


def _other_severity(array: Candidate, main: Candidate) -> Severity | None:
    if not _is_near(array, main) or _is_axis(array, main):
        return None
    if array.meaning is Meaning.TABLE:
        return "warning" if main.rows > CHANCE_ROWS else None
    return "warning" if main.rows >= 8 else None


def _is_rival(array: Candidate, main: Candidate, labelled: bool) -> bool:
    """Whether an array is too much like records to be copied whole into every shard."""
    if array.meaning is Meaning.TABLE or _is_axis(array, main):
        return False
    alike = len(main.shape) > 1 and array.shape[1:] == main.shape[1:] and array.rows > 1
    return 2 * array.rows >= main.rows > 1 or (alike and not labelled)


def _is_near(array: Candidate, main: Candidate) -> bool:
    return abs(array.rows - main.rows) <= max(main.rows // 20, 1)


def _is_axis(array: Candidate, main: Candidate) -> bool:
    """Whether it describes the inside of a row, as a wavelength for each column does."""
    inner = main.shape[1:]
    return array.shape == inner or (len(array.shape) == 1 and array.rows in inner)


def _is_transposed(array: Candidate, main: Candidate) -> bool:
    lasts = (main.rows, main.shape[-1]) if len(array.shape) > 1 else main.shape[1:][-1:]
    return array.shape[-1] in lasts and not _is_near(array, main) and array.shape[1:] != main.shape[1:]
