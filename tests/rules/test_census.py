import numpy as np
import pytest

from dsguard.rules.census import Census


@pytest.mark.parametrize("last", [5, 65_535, 65_536, -1, 0.5, np.nan, np.inf, 2.0**32 + 1])
def test_counting_a_long_column_agrees_with_sorting_it(last):
    column = np.append(np.random.default_rng(0).integers(100, size=200_000), float(last))
    census = Census.of(column)
    expected = np.unique(column[np.isfinite(column)], return_counts=True)
    assert np.array_equal((census.values, census.counts), expected)
