"""The index that DALI and the tfrecord package read: a line of "offset size" for each record."""

import os
import re

import numpy as np

from dsguard import storage
from dsguard.formats.tfrecord.frames import OVERHEAD
from dsguard.model.columns import Indices
from dsguard.model.finding import Finding
from dsguard.text import plural

_FIRST_LINE = re.compile(rb"\d+ \d+\s|\s*\Z")


def candidates(file: str) -> tuple[str, ...]:
    stems = dict.fromkeys([file, re.sub(r"\.tfrec(?:ords?)?$", "", file)])
    return tuple(stem + suffix for stem in stems for suffix in (".idx", ".index", ".tfindex"))


def find(file: str) -> str | None:
    """RecordIO's index and a checkpoint's have the same names, but other content."""
    for path in filter(storage.exists, candidates(file)):
        with storage.open_file(path) as index:
            if _FIRST_LINE.match(index.read(0, 64)):
                return path
    return None


def mismatches(path: str, offsets: Indices, sizes: Indices) -> list[Finding]:
    try:
        lines = np.array(storage.read_bytes(path).split(), np.int64).reshape(-1, 2)
    except ValueError, OverflowError:
        return [_mismatch(path, "has a line that is not two numbers")]
    shared = min(len(lines), len(offsets))
    wrong = np.flatnonzero(
        (lines[:shared] != np.column_stack([offsets, sizes + OVERHEAD])[:shared]).any(axis=1)
    )
    if len(lines) != len(offsets):
        return [_mismatch(path, f"lists {plural(len(lines), 'record')}, but there are {len(offsets):,}")]
    if len(wrong):
        return [_mismatch(path, f"misplaces {plural(len(wrong), 'record')}, from line {wrong[0] + 1:,} on")]
    return []


def _mismatch(path: str, what: str) -> Finding:
    message = f"its index {os.path.basename(path)} {what}; make it again with DALI's tfrecord2idx"
    return Finding("index-mismatch", "error", message, cause="tfrecord-index")
