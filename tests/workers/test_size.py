import os

import joblib
import pytest

from dsguard.workers import open_pool


@pytest.mark.parametrize("allowed", [1, 2, 64])
def test_the_pool_has_a_worker_for_each_usable_cpu(monkeypatch, allowed):
    expected = allowed if allowed <= 2 else joblib.cpu_count()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    with open_pool(None, None, 60) as pool:
        assert pool.size == expected
