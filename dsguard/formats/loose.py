"""Records that are whole files: what folders, lists and archives of images share."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from dsguard import sniff, storage
from dsguard.errors import MissingFileError, StorageError
from dsguard.model.columns import Blobs, Bytes, Columns, Indices
from dsguard.model.finding import Finding, unchecked
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, Content, Field, Role

# The stored columns of an image tree: each file's bytes, and its class number if it has one.
FILE = "file"
LABEL = "label"

QUICK_BYTES = 64 << 10
# Sizes are not known before reading, so spans count on a typical photo.
TYPICAL_BYTES = 100_000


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


def pick(
    part: Part, records: Indices, columns: Columns, meaning: Any = None, advice: str | None = None
) -> Span:
    assert part.loose is not None
    taken = {name: column[records].copy() for name, column in columns.items()}
    where = Picked(part.loose.root, part.loose.names[records].copy(), taken, meaning, advice)
    return Span(part.format, part.path, where, len(records) * TYPICAL_BYTES, len(records))


def read(span: Span, quick: bool) -> Iterator[Batch]:
    picked: Picked = span.where
    paths = [name and os.path.join(picked.root, name) for name in picked.names.texts()]
    first = 0
    for store, members in groupby(paths, storage.store):
        for loaded in store.read_files(list(members), QUICK_BYTES if quick else None):
            rows = slice(first, first + len(loaded.blobs))
            yield Batch(
                len(loaded.blobs),
                {FILE: loaded.blobs} | {name: column[rows] for name, column in picked.columns.items()},
                keys=picked.names[rows],
                sizes=loaded.sizes,
                lost=~loaded.blobs.present,
                findings=[
                    _unread(paths[first + row], row, error, picked.advice)
                    for row, error in loaded.errors.items()
                ],
            )
            first = rows.stop


def _unread(path: str, record: int, error: StorageError, advice: str | None) -> Finding:
    if not path:
        return Finding("file-missing", "error", "names no file", record=record)
    if isinstance(error, MissingFileError):
        message = "is a link to nothing" if os.path.islink(path) else "is not there"
        return Finding("file-missing", "error", message, file=path, record=record, fix=advice)
    reason = str(error).removeprefix(f"{path}: ")
    return replace(unchecked(f"could not be read: {reason}", record=record), file=path)


def claims(names: Blobs) -> Bytes:
    """The encoding that each name's suffix promises."""
    return np.fromiter(map(sniff.encoding_named, names.texts()), np.uint8, len(names))


def interpret(span: Span, batch: Batch) -> Content:
    assert batch.keys is not None
    fields = {"image": Field(Role.IMAGE, batch.stored[FILE], claimed=claims(batch.keys))}
    if LABEL in batch.stored:
        fields[LABEL] = Field(Role.LABEL, batch.stored[LABEL])
    return Content(fields)
