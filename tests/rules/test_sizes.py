import re

import numpy as np
import pytest

from dsguard.model.parts import ArrayInfo
from tests.rules.scenes import brief, dataset, judged


def arrays(shape, format="hdf5", itemsize=4, touched=None, **more):
    return dataset(
        shape[0],
        format,
        arrays=(ArrayInfo("data", shape, "float32", itemsize, True, touched=touched),),
        **more,
    )


def images(sides):
    ones = np.ones(len(sides), np.uint8)
    columns = {"height": sides, "width": sides, "channels": 3 * ones, "bits": 8 * ones, "encoding": ones}
    return dataset(len(sides), "recordio", columns=columns)


@pytest.mark.parametrize(("framework", "severity"), [(None, "error"), ("caffe", "error"), ("torch", "note")])
def test_an_array_past_int32(framework, severity):
    (found,) = judged("array-oversized", arrays((250_000, 1, 128, 128)), framework=framework)
    assert found.severity == severity
    assert "4,096,000,000 elements, over the limit of 2,147,483,647 (at most 131,071 rows" in found.message


def test_the_limit_is_exact_and_a_given_one_always_holds():
    assert not judged("array-oversized", arrays((2**31 - 1,)))
    assert judged("array-oversized", arrays((2**31,), batched=False))
    assert brief(judged("array-oversized", arrays((10, 10)), framework="torch", max_elems=99)) == [
        ("error", None)
    ]


def test_caffe_holds_a_whole_file_as_float32():
    data = arrays((1000, 1000), itemsize=1)
    assert brief(judged("memory-budget", data, framework="caffe", memory=3_999_999)) == [("error", None)]
    assert brief(judged("memory-budget", data, memory=3_999_999)) == [("warning", None)]
    assert not judged("memory-budget", data, framework="caffe", memory=4_000_000)
    assert not judged("memory-budget", data, framework="torch", memory=3_999_999)


@pytest.mark.parametrize("budget", [{"memory": 10**8, "loader_workers": 4}, {"device_memory": 10**8}])
@pytest.mark.parametrize("crop", [None, 224])
def test_the_largest_batch_that_fits(budget, crop):
    data = images([500] * 9 + [2000])
    (found,) = judged("memory-budget", data, batch_size=256, crop=crop, **budget)
    assert "lower bound" in found.message
    fits = int(re.search(r"at most (\d+)", found.message)[1])
    assert not judged("memory-budget", data, batch_size=fits, crop=crop, **budget)
    assert judged("memory-budget", data, batch_size=fits + 1, crop=crop, **budget)


@pytest.mark.parametrize("side", [5700, 9000])
def test_the_record_that_gets_the_run_killed(side):
    found = judged("memory-budget", images([200] * 20 + [side, 200]), batch_size=32, memory=10**8)
    assert brief(found) == [("error", 20)]


def test_a_row_group_over_the_budget():
    assert judged("memory-budget", arrays((50,), "parquet", touched=5 * 10**7), memory=10**7)


def test_chunks_of_many_rows():
    (found,) = judged("slow-layout", arrays((5000, 1440, 19), touched=109_440_000))
    assert "109 MB" in found.message
    assert "1,000 times" in found.message
    assert not judged("slow-layout", arrays((5000, 10), touched=40_000))


def magnitudes(peaks):
    peaks = np.asarray(peaks)
    column = np.where(peaks == 0, 1, np.frexp(peaks)[1] + 128).astype(np.uint8)
    return arrays((len(peaks), 64), columns={"magnitude:data": column})


def test_values_far_outside_the_range():
    assert brief(judged("non-finite", magnitudes([1.0, 1.2, 0.9] * 9 + [21474836.48]))) == [("warning", 27)]


def test_heavy_tails_are_no_outliers():
    random = np.random.default_rng(0)
    for _ in range(50):
        assert not judged("non-finite", magnitudes(np.abs(random.standard_cauchy(2000))))
        assert not judged("non-finite", magnitudes(random.lognormal(0, 4, 200)))


def test_a_tail_of_zero_rows():
    (found,) = judged("rows-unwritten", magnitudes([1.0] * 50 + [0.0] * 7))
    assert (found.severity, found.record, found.count) == ("warning", 50, 7)
    assert not judged("rows-unwritten", magnitudes([1.0, 0.0] * 50))
