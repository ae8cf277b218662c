import pickle

import numpy as np
import pytest

from dsguard.model.columns import BLOCK_ROWS
from dsguard.model.digests import mix, repeats
from dsguard.model.facts import Fact, Facts, join


@pytest.mark.parametrize(("count", "distinct"), [(0, 1), (9, 1), (500, 300), (3 * BLOCK_ROWS, 10**6)])
@pytest.mark.parametrize("hashed", [mix, lambda numbers: numbers << np.uint64(40)], ids=["mixed", "one slot"])
def test_repeats_are_those_that_a_sort_finds(count, distinct, hashed):
    hashes = hashed(np.random.default_rng(0).integers(distinct, size=count, dtype=np.uint64))
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    later = np.flatnonzero(firsts[kinds] != np.arange(count))
    assert np.array_equal(repeats(hashes), (later, firsts[kinds][later]))


def test_a_column_of_one_value_travels_and_joins_as_that_value():
    def sent(size, label):
        columns = {Fact.SIZE: np.full(10_000, size, np.uint32), Fact.LABEL: np.full(10_000, label)}
        data = pickle.dumps(Facts(10_000, columns))
        assert len(data) < 1000
        return pickle.loads(data)

    whole = join([sent(7, 1.0), sent(7, 2.0)])
    assert (whole[Fact.SIZE].strides, whole[Fact.SIZE].dtype, whole[Fact.SIZE].sum()) == ((0,), "u4", 140_000)
    assert whole[Fact.LABEL].tolist() == [1] * 10_000 + [2] * 10_000
