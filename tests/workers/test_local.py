import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from dsguard.errors import RefusedError, UnfinishedError
from dsguard.workers import Lost
from dsguard.workers.local import LocalPool
from tests.workers.tasks import act


def test_even_one_job_runs_in_another_process():
    with LocalPool(1, 60) as pool:
        ((_, (_, process)),) = pool.map(act, ["fine"])
    assert process != os.getpid()
    assert not psutil.pid_exists(process)


def test_a_death_costs_only_its_own_task():
    with LocalPool(2, 60) as pool:
        results = dict(pool.map(act, ["a", signal.SIGSEGV, "b", signal.SIGBUS, signal.SIGKILL, "c"]))
    assert [results[position][0] for position in (0, 2, 5)] == ["a", "b", "c"]
    assert results[1] == Lost("crashed", "crashed with SIGSEGV", 7)
    assert (results[3].fate, results[4].fate) == ("crashed", "killed")


def test_silence_is_a_hang_and_slow_progress_is_not():
    with LocalPool(2, 60) as pool:
        list(pool.map(act, ["warm", "up"]))
        results = dict(pool.map(act, ["hang", "slow"], patience=2 / 60))
    assert (results[0].fate, results[1][0]) == ("hung", "slow")


def test_errors_reach_the_caller_without_a_traceback():
    with LocalPool(1, 60) as pool:
        with pytest.raises(RefusedError, match="no"):
            list(pool.map(act, ["refuse"]))
        with pytest.raises(UnfinishedError, match=r"internal error.*KeyError.*tasks\.py"):
            list(pool.map(act, ["bug"]))


def test_insisting_gives_up_and_names_the_work():
    with LocalPool(1, 60) as pool, pytest.raises(UnfinishedError, match="SIGSEGV while writing x"):
        list(pool.insist(act, lambda _: signal.SIGSEGV, ["writing x"]))


def wait_for_death(process):
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(process).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.01)
    return time.monotonic() < deadline


def test_a_busy_worker_dies_with_its_parent():
    program = """
from dsguard.workers.local import LocalPool
from tests.workers.tasks import act
import os, sys
sys.path.append(os.getcwd())
pool = LocalPool(1, 600)
for _, (_, process) in pool.map(act, ["first", "hang"]):
    print(process, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        parent.kill()
    assert wait_for_death(worker)


def test_a_worker_whose_parent_died_while_it_started_does_no_work(tmp_path):
    program = f"""
import os
from dsguard.workers.local import _Worker
worker = _Worker(None)
worker.give(0, os.mkdir, {str(tmp_path / "made")!r})
print(worker._process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    wait_for_death(int(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout))
    assert os.listdir(tmp_path) == []
