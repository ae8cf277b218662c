from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsguard.errors import RefusedError, UsageError
from dsguard.model.options import Options, ShardOptions
from dsguard.sharding import order
from dsguard.sharding.plan import Candidates, plan


def planned(sizes, row=None, labels=None, training=None, **request):
    records = Candidates(np.arange(len(sizes)), np.array(sizes), labels, lambda record: f"record {record}")
    target = SimpleNamespace(widest_row=row and ("data", row), max_bytes=None)
    return plan(records, target, ShardOptions(**request), Options(**training or {}))


def test_caffe_1322_needs_three_shards():
    result = planned([1] * 250_000, row=128 * 128)
    assert np.diff(result.bounds).tolist() == [83334, 83333, 83333]
    assert "--max-elems" in result.reason


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    sizes=st.lists(st.integers(0, 100), min_size=1, max_size=60),
    max_bytes=st.integers(100, 2000),
    max_records=st.integers(1, 70),
    seed=st.integers(0, 2**40),
    stratify=st.booleans(),
)
def test_limits_hold_with_the_fewest_equal_shards(sizes, max_bytes, max_records, seed, stratify):
    count, labels = len(sizes), np.arange(len(sizes)) // 7 if stratify else None
    limits = {"max_bytes": max_bytes, "max_records": max_records, "shuffle": True, "seed": seed}
    result = planned(sizes, labels=labels, **limits)
    assert sorted(result.records) == list(range(count))
    assert result.bounds == order.bounds(count, result.shards).tolist()
    shards = np.split(np.array(sizes)[result.records], result.bounds[1:-1])
    assert all(len(shard) <= max_records and shard.sum() <= max_bytes for shard in shards)
    for fewer in range(1, result.shards):
        with pytest.raises(UsageError, match="breaks the limit"):
            planned(sizes, labels=labels, shards=fewer, **limits)


def test_a_row_or_record_over_the_limit_is_refused():
    with pytest.raises(RefusedError, match="one row of data has 1,000 elements"):
        planned([1, 1], row=1000, max_elems=999)
    with pytest.raises(RefusedError, match="record 1 has 500 bytes"):
        planned([1, 500], max_bytes=499)


def test_shards_divide_among_processes():
    result = planned([1] * 1000, max_records=150, training={"world_size": 4, "batch_size": 32})
    assert (result.shards, result.notes) == (8, [])


def test_what_the_count_makes_impossible_is_said():
    (note,) = planned([1] * 2049, training={"world_size": 2, "batch_size": 256}).notes
    assert "cannot give 2 processes equal steps" in note
    (note,) = planned([1] * 100, training={"world_size": 4, "batch_size": 32}).notes
    assert "at most 25" in note
