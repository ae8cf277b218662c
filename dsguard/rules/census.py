"""Which values a column holds, and how often."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dsguard.model.columns import Array, Indices, blocks

_MOST_CLASSES = 1 << 16


@dataclass(frozen=True)
class Census:
    # The distinct finite values, in rising order.
    values: Array
    counts: Indices

    @classmethod
    def of(cls, column: Array | None) -> Census:
        column = np.empty(0) if column is None else column
        counted = _of_classes(column) if len(column) > _MOST_CLASSES else None
        values, counts = counted or np.unique(column, return_counts=True)
        finite = np.isfinite(values)
        return cls(values[finite], counts[finite])

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def mostly_whole(self) -> bool:
        """Whether these can be class numbers. Regression targets have fractions throughout."""
        return self.total > 0 and bool(self.counts[self.values % 1 != 0].sum() <= self.total / 4)


def _of_classes(column: Array) -> tuple[Array, Indices] | None:
    """Small whole numbers are counted, which is ten times as fast as sorting them."""
    counts = np.zeros(_MOST_CLASSES, np.int64)
    for block in (column[rows] for rows in blocks(len(column))):
        with np.errstate(invalid="ignore"):
            whole = block.astype(np.uint16)
        if not np.array_equal(whole, block):
            return None
        found = np.bincount(whole)
        counts[: len(found)] += found
    values = np.flatnonzero(counts)
    return values.astype(column.dtype), counts[values]


def commonest(values: Array) -> tuple[Any, int]:
    """The most frequent value and its count. The earliest wins a tie."""
    census = Census.of(values)
    most = int(census.counts.max())
    return values[np.isin(values, census.values[census.counts == most]).argmax()].item(), most
