"""Records that are whole files: what folders, lists and archives of images share."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Literal

import numpy as np

from dsguard import sniff, storage
from dsguard.errors import MissingFileError, StorageError
from dsguard.formats.filenames import as_path
from dsguard.model.columns import Array, Blobs, Bytes, Columns, Indices
from dsguard.model.finding import Finding, unchecked
from dsguard.model.parts import Loose, Part, Span
from dsguard.model.records import Batch, Content, Field, Role

# The stored columns of an image tree: each file's bytes, and its class number if it has one.
FILE = "file"
LABEL = "label"

QUICK_BYTES = 64 << 10
# Sizes are not known before reading, so spans count on a typical photo.
TYPICAL_BYTES = 100_000
_UNICODE_FORMS: tuple[Literal["NFC", "NFD"], ...] = "NFC", "NFD"


@dataclass(frozen=True)
class Picked:
    root: str
    names: Blobs
    # Stored with the files.
    columns: Columns
    # For the format's `interpret`.
    meaning: Any = None
    # What to run for a missing file, if taking it out of the dataset would be wrong.
    advice: str | None = None


@dataclass(frozen=True)
class Archived:
    """The layout of an image folder inside an archive, whose keys are whole member names."""

    folder: str
    names: Blobs
    # The archive's members that are no images. Only its first part has them.
    others: Blobs | None = field(default=None, kw_only=True)


def files_in(root: str, names: Iterable[str], labels: Array | None = None) -> Loose:
    return Loose(root, Blobs.of(map(os.fsencode, names)), labels)


def paths(root: str, names: Blobs) -> list[str]:
    """Where the files of a `Loose` are. An empty name stays empty."""
    prefix, encoding = os.path.join(root, ""), sys.getfilesystemencoding()
    decoded = (str(name, encoding, "surrogateescape") for name in names)
    return [name if name[:1] in "/" or "://" in name else prefix + name for name in decoded]


def pick(
    part: Part, records: Indices, columns: Columns, meaning: Any = None, advice: str | None = None
) -> Span:
    assert part.loose is not None
    taken = {name: column[records].copy() for name, column in columns.items()}
    where = Picked(part.loose.root, part.loose.names[records].copy(), taken, meaning, advice)
    return Span(part.format, part.path, where, len(records) * TYPICAL_BYTES, len(records))


def read(span: Span, quick: bool) -> Iterator[Batch]:
    picked: Picked = span.where
    files = paths(picked.root, picked.names)
    first = 0
    for store, members in groupby(files, storage.store):
        for loaded in store.read_files(list(members), QUICK_BYTES if quick else None):
            rows = slice(first, first + len(loaded.blobs))
            yield Batch(
                len(loaded.blobs),
                {FILE: loaded.blobs} | {name: column[rows] for name, column in picked.columns.items()},
                keys=picked.names[rows],
                sizes=loaded.sizes,
                lost=~loaded.blobs.present,
                findings=[
                    _unread(files[first + row], row, error, picked.advice)
                    for row, error in loaded.errors.items()
                ],
            )
            first = rows.stop


def _unread(path: str, record: int, error: StorageError, advice: str | None) -> Finding:
    if not path:
        return Finding("file-missing", "error", "names no file", record=record)
    if isinstance(error, MissingFileError):
        return Finding("file-missing", "error", _absence(path), file=path, record=record, fix=advice)
    reason = str(error).removeprefix(f"{path}: ")
    return replace(unchecked(f"could not be read: {reason}", record=record), file=path)


def _absence(path: str) -> str:
    """Lists from macOS and Windows work there with spellings that name no file on Linux."""
    if os.path.islink(path):
        return "is a link to nothing"
    stem, suffix = os.path.splitext(path)
    spellings = dict.fromkeys((stem + suffix.lower(), stem + suffix.upper()), "its suffix in another case")
    for form in () if path.isascii() else _UNICODE_FORMS:
        spellings[as_path(unicodedata.normalize(form, path))] = f"its accents in Unicode's form {form}"
    for other, difference in spellings.items():
        if other != path and os.path.isfile(other):
            return f"is not there under this spelling: the file has {difference}"
    return "is not there"


def claims(names: Blobs) -> Bytes:
    """The encoding that each name's suffix promises."""
    return np.fromiter(map(sniff.encoding_named, names.texts()), np.uint8, len(names))


def interpret(span: Span, batch: Batch) -> Content:
    assert batch.keys is not None
    fields = {"image": Field(Role.IMAGE, batch.stored[FILE], claimed=claims(batch.keys))}
    if LABEL in batch.stored:
        fields[LABEL] = Field(Role.LABEL, batch.stored[LABEL])
    return Content(fields)
