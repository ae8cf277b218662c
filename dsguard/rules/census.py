"""Which values a column holds, and how often."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dsguard.model.columns import Array, Indices


@dataclass(frozen=True)
class Census:
    # The distinct finite values, in rising order.
    values: Array
    counts: Indices

    @classmethod
    def of(cls, column: Array | None) -> "Census":
        values, counts = np.unique(np.empty(0) if column is None else column, return_counts=True)
        finite = np.isfinite(values)
        return cls(values[finite], counts[finite])

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def mostly_whole(self) -> bool:
        """Whether these can be class numbers. Regression targets have fractions throughout."""
        return self.total > 0 and bool(self.counts[self.values % 1 != 0].sum() <= self.total / 4)


def commonest(values: Array) -> tuple[Any, int]:
    """The most frequent value and its count. The earliest wins a tie."""
    census = Census.of(values)
    most = int(census.counts.max())
    return values[np.isin(values, census.values[census.counts == most]).argmax()].item(), most
