"""What one pass learns about every record, in columns. Rules see this and never the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum

import numpy as np

from dsguard.model.columns import Array, Indices
from dsguard.model.finding import Finding


class State(IntEnum):
    FINE = 0
    FAULTY = 1  # read, with an error of its own
    LOST = 2  # damage keeps it from being read
    UNCHECKED = 3


class Fact(StrEnum):
    """A column is there only if some record has that fact. The others hold 0, or NaN for a label."""

    STATE = "state"
    SIZE = "size"  # uncompressed bytes
    OFFSET = "offset"  # where it starts in its file
    DIGEST = "digest"  # of the inputs without the labels, so equal across formats
    LABEL = "label"  # float64: a single label, or the class of a one-hot row
    HEIGHT = "height"  # this and the next four: of the first image, encoded or raw
    WIDTH = "width"
    CHANNELS = "channels"
    BITS = "bits"  # per channel
    ENCODING = "encoding"  # an index into sniff.ENCODINGS; 0 for raw pixels
    FORM = "form"  # a key of Facts.forms


# Followed by an array's name: a uint8 column with the size of each row's largest finite value v.
# 0 is unknown, 1 is a row of zeros, and otherwise 2^(m - 129) <= |v| < 2^(m - 128), clipped to 2..255.
MAGNITUDE = "magnitude:"


@dataclass(frozen=True)
class Probe:
    """Values of an evenly spaced sample of the records: a line of label values, or an array's row mean."""

    is_label: bool
    records: Indices
    values: Array


@dataclass
class Facts:
    count: int = 0
    columns: dict[str, Array] = field(default_factory=dict)
    # Which fields a record has and their shapes, in words: "data (3, 8, 8), label".
    forms: dict[int, str] = field(default_factory=dict)
    probes: dict[str, Probe] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def get(self, fact: str) -> Array | None:
        return self.columns.get(fact)

    def __getitem__(self, fact: str) -> Array:
        """The column, or blanks if no record has that fact."""
        return self.columns[fact] if fact in self.columns else blanks(fact, self.count, np.dtype(np.uint8))


def blanks(fact: str, count: int, dtype: np.dtype[np.generic]) -> Array:
    return np.full(count, np.nan) if fact == Fact.LABEL else np.zeros(count, dtype)


def join(pieces: Sequence[Facts]) -> Facts:
    """Put facts end to end. It takes the columns out of the pieces, so that none is held twice."""
    firsts = np.cumsum([0, *(piece.count for piece in pieces)]).tolist()
    placed = list(zip(firsts, pieces, strict=False))
    whole = Facts(firsts[-1])
    for fact in dict.fromkeys(fact for piece in pieces for fact in piece.columns):
        dtype = np.result_type(*{piece.columns[fact].dtype for piece in pieces if fact in piece.columns})
        column = whole.columns[fact] = blanks(fact, whole.count, dtype)
        for first, piece in placed:
            if fact in piece.columns:
                column[first : first + piece.count] = piece.columns.pop(fact)
    for name in dict.fromkeys(name for piece in pieces for name in piece.probes):
        whole.probes[name] = _join_probes([(at, p.probes[name]) for at, p in placed if name in p.probes])
    for first, piece in placed:
        whole.forms |= piece.forms
        whole.findings += [finding.shifted(first) for finding in piece.findings]
    return whole


def _join_probes(placed: list[tuple[int, Probe]]) -> Probe:
    width = min(probe.values.shape[1] for _, probe in placed)
    return Probe(
        placed[0][1].is_label,
        np.concatenate([probe.records + first for first, probe in placed]),
        np.concatenate([probe.values[:, :width] for _, probe in placed]),
    )
