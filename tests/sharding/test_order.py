from collections import Counter
from math import factorial

import numpy as np
import pytest

from dsguard.sharding import order


def test_the_order_is_pinned():
    assert order.permutation(10, 0).tolist() == [5, 7, 8, 2, 9, 0, 3, 1, 6, 4]
    assert order.permutation(10, 42).tolist() == [3, 5, 8, 6, 0, 2, 4, 9, 7, 1]


def test_the_order_is_splitmix64_in_plain_integers():
    def mix(word):
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    golden = 0x9E3779B97F4A7C15
    keys = [mix((mix(5 + golden) + (index + 1) * golden) % 2**64) for index in range(1000)]
    assert order.permutation(1000, 5).tolist() == sorted(range(1000), key=keys.__getitem__)


def buffer_shuffle(count, seed):
    """What streaming loaders do, here with a buffer of half the data."""
    random = np.random.default_rng(seed)
    held, result = list(range(count // 2)), []
    for record in range(count // 2, count):
        held.append(record)
        result.append(held.pop(random.integers(len(held))))
    return np.array(result + random.permutation(held).tolist())


def is_uniform(shuffle):
    """Chi-squared tests, to five standard deviations: of all orders of 5, and of where 40 records land."""

    def plausible(counts, freedom):
        expected = np.mean(counts)
        return abs(((counts - expected) ** 2 / expected).sum() - freedom) < 5 * (2 * freedom) ** 0.5

    orders = list(Counter(tuple(shuffle(5, seed).tolist()) for seed in range(6000)).values())
    places = np.zeros((40, 40))
    for seed in range(2000):
        places[shuffle(40, seed), np.arange(40)] += 1
    return plausible(np.array(orders + [0] * (factorial(5) - len(orders))), 119) and plausible(
        places, 39 * 40
    )


def test_the_shuffle_is_uniform_and_a_buffer_shuffle_is_not():
    assert is_uniform(order.permutation)
    assert not is_uniform(buffer_shuffle)


@pytest.mark.parametrize(("count", "shards"), [(10, 3), (7, 7), (1000, 1), (1001, 10)])
def test_dealing_gives_each_shard_its_share_of_each_class(count, shards):
    labels = np.sort(np.random.default_rng(count).zipf(1.5, count) % 9)
    dealt = order.deal(labels, shards)
    assert sorted(dealt) == list(range(count))
    hands = np.split(labels[dealt], order.bounds(count, shards)[1:-1])
    assert np.ptp([np.bincount(hand, minlength=9) for hand in hands], axis=0).max() <= 1


def test_cuts_keep_both_limits_and_pass_a_large_record():
    assert order.cuts(np.array([3, 3, 3, 20, 1, 1, 1, 1]), 7, 3) == [0, 2, 3, 4, 7, 8]
