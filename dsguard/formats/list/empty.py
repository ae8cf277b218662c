"""Lists without entries, as a failed export leaves them. Only their names say that they are lists."""

from collections.abc import Iterable, Iterator

from dsguard import storage
from dsguard.formats import filenames
from dsguard.formats.base import HEAD_BYTES
from dsguard.formats.list import FORMAT, TABLE_SUFFIXES
from dsguard.model.finding import Finding
from dsguard.model.splits import is_split_name


def emptiness(file: str) -> str | None:
    """How a file that was not recognised is an empty list, if it is one."""
    if not file.lower().endswith(FORMAT.maybe_suffixes) or storage.store(file).kind(file) != "file":
        return None
    with storage.open_file(file) as opened:
        if opened.size > HEAD_BYTES:
            return None
        lines = opened.read(0, opened.size).strip().splitlines()
    if len(lines) == 1 and file.lower().endswith(TABLE_SUFFIXES):
        return "has no rows below its header"
    return None if lines else "is empty"


def empty_splits(files: Iterable[str]) -> Iterator[Finding]:
    for file in files:
        stem = filenames.stem(file)
        # With a number, as train_07.txt, it may be the labels of one image that has none.
        if not stem[-1].isdigit() and is_split_name(stem) and (how := emptiness(file)):
            message = f"{how}, so a loader of this split gets no records"
            yield Finding("batch-underfill", "warning", message, file=file, cause="empty")
