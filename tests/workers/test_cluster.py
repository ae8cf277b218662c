"""A real Dask scheduler with two worker processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import dsguard
from dsguard.workers.cluster import ClusterPool
from tests.builders import found, numbered_hdf5, snapshot
from tests.scanning.test_crashes import DECODER, poisoned

# The first task that reads part_2.h5 takes its whole Dask worker down with it.
KILL_A_DASK_WORKER = """
    opener = os.open
    def deadly(path, *args, **options):
        if str(path).endswith("part_2.h5") and os.path.exists({armed!r}):
            os.unlink({armed!r})
            os.kill(os.getppid(), signal.SIGKILL)
        return opener(path, *args, **options)
    os.open = deadly
"""
# To the workers, one folder is not mounted.
HIDE_A_FOLDER = """
import os, posix
access = posix.access
os.access = posix.access = lambda path, *a, **k: "unmounted" not in str(path) and access(path, *a, **k)
"""


@pytest.fixture
def cluster(tmp_path_factory, sabotage, monkeypatch):
    folder = tmp_path_factory.mktemp("dask")
    armed, file = folder / "armed", folder / "scheduler.json"
    sabotage(DECODER.format(fault="os.abort()") + KILL_A_DASK_WORKER.format(armed=str(armed)) + HIDE_A_FOLDER)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(dsguard.__path__[0]), prepend=os.pathsep)
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *common]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder) for _ in range(2)
        ]
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"], armed, workers, scheduler


def test_results_equal_a_local_runs_through_crashes_and_a_lost_worker(bucket, cluster, tmp_path, monkeypatch):
    address, armed, workers, scheduler = cluster
    monkeypatch.chdir(tmp_path)
    poisoned(tmp_path / "data/photos")
    for index in range(4):
        numbered_hdf5(tmp_path / f"data/rows/part_{index}.h5", 200, first=200 * index)
    report = dsguard.scan("data", cluster=address, no_cache=True)
    assert found(report, "error") == [("image-undecodable", 2), ("image-undecodable", 9)]
    assert report.to_json() == dsguard.scan("data", no_cache=True).to_json()

    options = {"shards": 3, "shuffle": True, "no_cache": True}
    local = dsguard.shard("data/rows", output="local", **options)
    armed.touch()
    dsguard.shard("data/rows", output="spread", cluster=address, **options)
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert dsguard.verify("spread", against="data/rows", cluster=address).ok
    unmoved = {"shards.txt": None}
    assert snapshot(tmp_path / "spread") | unmoved == snapshot(tmp_path / "local") | unmoved

    source = bucket.upload(tmp_path / "data/rows", "rows")
    result = dsguard.shard(source, cluster=address, **options)
    assert result.shards == local.shards
    assert not any("partial" in key for key in bucket.keys("rows.shards"))

    (tmp_path / "unmounted").mkdir()
    with pytest.raises(dsguard.UsageError, match="cannot see it"):
        dsguard.shard("data/rows", output="unmounted/out", cluster=address)
    with ClusterPool(address, None, 60) as pool:
        with monkeypatch.context() as patch:
            patch.setattr("dsguard.workers.cluster.fingerprint", lambda: "another")
            with pytest.raises(dsguard.UsageError, match="Install the same"):
                list(pool.map(abs, [1]))
        results = pool.map(time.sleep, [0, 5])
        next(results)
        scheduler.kill()
        with pytest.raises(dsguard.UnfinishedError, match="lost the Dask scheduler"):
            next(results)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "foo://127.0.0.1:1", "127.0.0.1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(dsguard.UsageError, match="HOST:PORT"):
        ClusterPool(address, None, 60)
