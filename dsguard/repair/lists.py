"""A list file without its bad entries, and without what makes loaders misread the others."""

from collections.abc import Collection, Iterator

from dsguard import storage
from dsguard.formats.list.dialects import BOM, Dialect, encoding_of, lines_of
from dsguard.text import plural


def cleaned(
    file: str, dialect: Dialect, dropped: Collection[int], causes: Collection[str]
) -> tuple[bytes, str]:
    """The new content, and what changed. `dropped` are the first lines of entries.

    Titles, comments and tabs, which some loaders expect, go only if they are among the `causes` of findings.
    """
    with storage.open_file(file) as opened:
        encoding = encoding_of(opened.read(0, 2))
        lines = list(lines_of(opened.stream(), encoding))
    changes = [f"removes {plural(len(dropped), 'bad entry', 'bad entries')}"] if dropped else []
    if dialect.kind == "table":
        gone = {n for row in dialect.rows(lines) if row.first in dropped for n in range(row.first, row.stop)}
        kept = [line for number, line in enumerate(lines) if number not in gone]
    else:
        kept, encoding = list(_tidied(lines, dialect, dropped, causes)), "utf-8"
        if kept != [line for number, line in enumerate(lines) if number not in dropped]:
            changes.append("tidies line ends, blank lines and spacing")
    return "".join(kept).encode(encoding, "surrogateescape"), " and ".join(changes)


def _tidied(
    lines: list[str], dialect: Dialect, dropped: Collection[int], causes: Collection[str]
) -> Iterator[str]:
    def remark(line: str) -> Iterator[str]:
        if "blank-line" not in causes and (text := line.removeprefix(BOM).strip()):
            yield text + "\n"

    for line in lines[: dialect.skip]:
        yield from remark(line)
    for row in dialect.rows(lines):
        if not row.cells:
            yield from remark(row.line)
        elif row.first not in dropped:
            text, path = row.line.strip(), row.cells[dialect.path]
            if dialect.kind == "plain" and text.startswith(path):
                text = (
                    ("\t" if "\t" in text and "tab-separator" not in causes else " ").join(row.cells).strip()
                )
            ending = "" if row.line == text else "\n"
            yield text.replace(path, path.replace("\\", "/"), 1) + ending
