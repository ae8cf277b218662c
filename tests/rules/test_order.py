import math
import os
from itertools import permutations

import numpy as np
import pytest

from dsguard.model.facts import Probe
from dsguard.rules import evidence
from tests.rules.scenes import dataset, judged, labelled

SHUFFLES = int(os.environ.get("DSGUARD_SHUFFLES", 400))


def with_targets(targets, counts):
    return dataset(counts, probes={"label": Probe(True, np.arange(len(targets)), targets)})


def shuffled(random):
    count = int(np.exp(random.uniform(np.log(16), np.log(20_000))))
    counts = np.diff([0, *np.sort(random.integers(0, count, random.integers(8))), count]).tolist()
    kind = random.integers(4)
    if kind == 0:
        return with_targets(random.standard_cauchy((count, 9)), counts)
    if kind == 1:
        return labelled(random.random(count) < random.choice([0.003, 0.05, 0.5]), counts)
    return labelled(
        random.integers(random.integers(2, 1000), size=count) if kind == 2 else random.zipf(1.5, count),
        counts,
    )


def test_false_alarms_are_under_one_in_a_thousand():
    random = np.random.default_rng(0)
    alarms = sum(bool(judged("unshuffled", shuffled(random))) for _ in range(SHUFFLES))
    print(f"{alarms} false alarms in {SHUFFLES:,}")
    assert alarms <= SHUFFLES // 1000


def test_evidence_averages_at_most_one_over_all_orders():
    """This is what bounds the false alarms."""
    orders = [np.array(order) for order in set(permutations([0, 0, 0, 0, 1, 1, 1, 2]))]
    runs = [
        evidence.of_runs(np.bincount(o), np.bincount(o[1:][o[1:] == o[:-1]], minlength=3)) for o in orders
    ]
    blocks = [
        evidence.of_blocks(np.array([np.bincount(h, minlength=3) for h in (o[:3], o[3:])]))[0] for o in orders
    ]
    for found in (runs, blocks):
        assert 0.001 < np.mean([math.exp(each.nats) for each in found]) <= 1


@pytest.mark.parametrize(
    "labels",
    [
        np.repeat([0, 1], 100),
        np.repeat([0, 1], 15),
        np.repeat(np.arange(500), 3),
        np.repeat([0, 1], [990, 10]),
        np.random.default_rng(0).permutation(1000).repeat(8),
        np.linspace(0, 1, 300),
    ],
)
def test_sorted_labels(labels):
    assert [found.severity for found in judged("unshuffled", labelled(labels))] == ["warning"]


def test_where_order_does_not_matter():
    labels = np.repeat([0, 1], 100)
    assert not judged("unshuffled", labelled(labels, split="val"), labelled(labels, ordered=False))
    assert not judged("unshuffled", labelled(np.arange(1000) % 10))


def test_shards_that_differ_in_one_of_nine_continuous_labels():
    targets = np.random.default_rng(0).normal(size=(3000, 9))
    targets[2000:, 6] += 0.7
    (found,) = judged("unshuffled", with_targets(targets, [1000] * 3))
    assert "data-2, label[6]" in found.message


def test_one_odd_shard_among_many():
    labels = np.random.default_rng(0).integers(10, size=100_000)
    labels[50_000:50_500] %= 3
    assert "data-100," in judged("unshuffled", labelled(labels, [500] * 200))[0].message


def test_a_real_but_tiny_difference_is_passed_over():
    labels = np.random.default_rng(0).random(400_000) < np.repeat([0.49, 0.51], 200_000)
    assert not judged("unshuffled", labelled(labels, [200_000] * 2))
