"""Predictions against what the real frameworks did."""

import numpy as np
import pytest

import dsguard
from dsguard.frameworks import frameworks
from dsguard.frameworks.mxnet import crash_pass
from dsguard.model.options import Options
from tests.frameworks import cases
from tests.rules.scenes import dataset, judged


def test_mxnet_shares_and_crashes():
    observed = cases.observed("mxnet")
    assert len(observed) >= 100
    for case in observed:
        sizes = np.array(cases.record_sizes(case["records"], case["spread"]))
        frames = 8 + sizes + -sizes % 4
        columns = {"size": sizes, "offset": np.cumsum(frames) - frames}
        data = dataset(len(sizes), "recordio", columns=columns, indexed=case["indexed"])
        shares = frameworks()["mxnet"].divide(data, Options(world_size=case["workers"])).records.tolist()
        assert shares == case["shares"], case
        assert [crash_pass(share, case["batch"]) for share in shares] == case["crash_pass"], case

        found = judged(
            "batch-underfill", data, framework="mxnet", world_size=case["workers"], batch_size=case["batch"]
        )
        if first := min(filter(None, case["crash_pass"]), default=None):
            assert (
                f"`Check failed: !overflow` after {first - 1} epoch" if first > 1 else "first batch"
            ) in found[0].message
        elif empty := min(filter(None, case["empty_pass"]), default=None):
            assert f"no batch in pass {empty}," in found[0].message
        else:
            assert not found


def test_mxnet_shares_from_a_real_file(tmp_path):
    case = [case for case in cases.observed("mxnet") if not case["indexed"]][-1]
    cases.write_recordio(
        tmp_path / "val.rec", cases.record_sizes(case["records"], case["spread"]), indexed=False
    )
    for quick in (True, False):
        (data,) = dsguard.scan(tmp_path, quick=quick).datasets
        assert (
            frameworks()["mxnet"].divide(data, Options(world_size=case["workers"])).records.tolist()
            == case["shares"]
        )


def test_torch_samplers():
    for case in cases.observed("torch"):
        data = dataset(case["records"])
        options = {
            "framework": "torch",
            "world_size": case["ranks"],
            "batch_size": case["batch"],
            "drop_last": case["drop_last"],
        }
        shares = frameworks()["torch"].divide(data, Options(**options))
        assert shares.steps(case["batch"], case["drop_last"]).tolist() == case["steps"]
        underfilled = judged("batch-underfill", data, **options)
        assert any(finding.severity == "error" for finding in underfilled) == (case["steps"][0] == 0)
        if not underfilled:
            said = {finding.cause: finding.message for finding in judged("batch-remainder", data, **options)}
            assert ("batch-of-one" in said) == (case["last_batch"] == 1)
            for fate in ("dropped", "repeated"):
                assert f", {case[fate]} " in said[fate] if case[fate] else fate not in said


@pytest.mark.parametrize("name", cases.CAFFE_CASES)
def test_caffe_fails_exactly_where_there_is_an_error(name, tmp_path):
    outcome = {case["case"]: case["outcome"] for case in cases.observed("caffe")}[name]
    report = dsguard.scan(cases.write_caffe_case(name, tmp_path), framework="caffe", batch_size=4, jobs=1)
    assert report.ok == (outcome == "reads"), report.findings
