"""Tests of whether a sequence is in random order, exact at every size.

After a fair shuffle, all orders of the same values are equally likely. Each test is a rival model
that gives a probability to every order, and its evidence is the log of how much likelier it finds
the real one. By Markov's inequality a shuffle yields evidence e or more with probability at most
exp(-e), however short the sequence or rare its values, so no approximation can raise a false alarm.
"""

import math
from dataclasses import dataclass

import numpy as np

from dsguard.model.columns import Array, Indices

# The chances that a record repeats its neighbour's class, one rival model each.
_STICKINESS = np.array([0.5, 0.9, 0.99])
# The rival for blocks expects this share of them to have a mix of their own.
_ODD_BLOCKS = 0.25
# How many records a bin's worth of belief in the overall mix is worth.
_PRIOR = 2.0

_log_gamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class Evidence:
    nats: float
    # From 0 for no effect to 1 for a perfect order.
    effect: float


def _log_orders_share(totals: Indices) -> float:
    """The log of the chance that independent draws from this mix give exactly these totals."""
    count = int(totals.sum())
    sizes, repeats = np.unique(totals[totals > 0], return_counts=True)
    return math.lgamma(count + 1) + float(repeats @ (sizes * np.log(sizes / count) - _log_gamma(sizes + 1)))


def of_runs(totals: Indices, repeats: Indices) -> Evidence:
    """For each class, `repeats` counts the records that follow one of the same class.

    The effect is the share of the class changes of a random order that are missing.
    """
    count = int(totals.sum())
    changes = count - 1 - int(repeats.sum())
    gains = [
        repeats @ np.log(1 - stay + stay * count / totals) + changes * math.log(1 - stay)
        for stay in _STICKINESS
    ]
    expected = count - float(totals @ (totals / count))
    nats = max(gains) - math.log(len(gains)) + _log_orders_share(totals)
    return Evidence(nats, 1 - changes / expected)


def of_blocks(table: Indices) -> tuple[Evidence, int]:
    """`table` counts each block's records by bin. Also gives the block that stands out most.

    The effect is the share of the information in a record's bin that being in that block gives away.
    """
    table = table[:, table.any(axis=0)]
    totals, sizes = table.sum(axis=0), table.sum(axis=1)
    mix = totals / totals.sum()
    weight = _PRIOR * len(mix)
    own: Array = (_log_gamma(table + weight * mix) - _log_gamma(weight * mix)).sum(axis=1)
    own += math.lgamma(weight) - _log_gamma(sizes + weight) - table @ np.log(mix)
    gains = np.logaddexp(own + math.log(_ODD_BLOCKS), math.log(1 - _ODD_BLOCKS))
    block = int(gains.argmax())
    information = -float(mix @ np.log(mix)) * sizes[block]
    effect = min(gains[block] / information, 1.0) if information else 0.0
    return Evidence(float(gains.sum()) + _log_orders_share(totals), effect), block
