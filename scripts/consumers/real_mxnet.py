"""Usage: python scripts/consumers/real_mxnet.py FOLDER

Installs MXNet 1.9.1 in FOLDER/mxnet (0.3 GB). Observes each worker's share and the pass in which it
crashes, compares them with dsguard's predictions, and has MXNet read the output of `dsguard shard`.
"""

import tempfile
from pathlib import Path

import harness

import dsguard
from tests.frameworks import cases


def observe(python, scratch):
    requests = []
    for number, case in enumerate(cases.mxnet_cases()):
        path = scratch / f"{number}.rec"
        cases.write_recordio(path, cases.record_sizes(case["records"], case["spread"]), case["indexed"])
        requests.append({**case, "path": str(path), "passes": cases.PASSES})
    results = harness.answer(harness.probe(python, "mxnet_reads.py", {"cases": requests}))
    return [case | result for case, result in zip(cases.mxnet_cases(), results, strict=True)]


def read_shards(python, scratch):
    expected = harness.labelled_images(scratch / "images")
    dsguard.shard(scratch / "images", output=scratch / "packed", to="recordio")
    dsguard.shard(scratch / "packed", output=scratch / "shuffled", shards=3, shuffle=True)
    for name in ("packed", "shuffled"):
        files = [str(path) for path in (scratch / name).glob("*.rec")]
        for reader, records in harness.answer(
            harness.probe(python, "mxnet_reads.py", {"files": files})
        ).items():
            yield f"{reader} reads the {name} shards", sorted(records) == expected


if __name__ == "__main__":
    # MXNet is retired, and the last NumPy that suits it has no build for a later Python.
    python = harness.pip_environment(
        harness.environments(__doc__) / "mxnet", "mxnet==1.9.1", "numpy==1.23.5", base="python3.11"
    )
    with tempfile.TemporaryDirectory() as scratch:
        harness.keep(cases.OBSERVED / "mxnet.jsonl", observe(python, Path(scratch)))
        checks = dict(read_shards(python, Path(scratch)))
    harness.conclude(checks, "mxnet")
