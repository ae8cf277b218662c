"""Find the .npy files that hold the labels of another: y_train.npy beside X_train.npy."""

import os
import re

from dsguard import storage
from dsguard.formats.arrays import names
from dsguard.formats.arrays.names import Meaning

_LABELS = ("y", "Y", "label", "labels", "target", "targets")
_INPUT = re.compile(
    r"(?i)(?<![a-z])x(?=train|test|val|[^a-z]|$)|(?:(?<=train)|(?<=test)|(?<=val)|(?<=valid))x(?![a-z])"
    r"|(?<![a-z])(?:data|images?|imgs?|inputs?|features?|feats?|samples)(?![a-z])"
)


def stem_of(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def candidates(file: str) -> list[str]:
    """The names that a file of labels for this one would have."""
    stem = stem_of(file)
    found = list(_INPUT.finditer(stem))
    if not found or names.meaning_of(stem) is not Meaning.INPUT:
        return []
    match = found[-1]
    words: tuple[str, ...] = _LABELS[:2] if len(match[0]) == 1 else ("y", *_LABELS[2:])
    if match[0].istitle() and len(match[0]) > 1:
        words = tuple(word.title() for word in words)
    elif len(match[0]) == 1:
        words += ("labels",)
    folder, suffix = file[: len(file) - len(os.path.basename(file))], os.path.splitext(file)[1]
    return [f"{folder}{stem[: match.start()]}{word}{stem[match.end() :]}{suffix}" for word in words]


def label_files(file: str) -> list[str]:
    present = [other for other in candidates(file) if storage.store(other).kind(other) == "file"]
    # A file system that ignores case has both y.npy and Y.npy.
    return list({other.lower(): other for other in reversed(present)}.values())[::-1]


def array_name(file: str) -> str:
    """Without the numbers in it, so that sibling shards agree."""
    return re.sub(r"[-_. ]*\d+(?:[-_]of[-_]\d+)?(?![a-zA-Z\d])", "", stem_of(file)).strip("-_. ") or "data"
