"""Whatever goes wrong, the source stays intact, nothing unfinished looks finished, and a rerun mends it.

The default run tries a seeded few of each kind of fault. `scripts/faults` tries them all.
"""

import itertools
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import dsguard
from tests.builders import image_folder, numbered_hdf5, snapshot

THOROUGH = os.environ.get("DSGUARD_FAULTS") == "all"
JOBS = {
    "hdf5": ["source/a.h5"],
    "lmdb": ["source/photos", "--to", "lmdb"],
    "recordio": ["source/photos", "--to", "recordio"],
}


class Job:
    def __init__(self, folder, name):
        self.folder = folder
        numbered_hdf5(folder / "source/a.h5", 300, (40,), compression="gzip", chunks=(30, 40))
        image_folder(folder / "source/photos")
        arguments = ["shard", *JOBS[name], "-o", "out", "--shards", "3", "--shuffle", "--json", "--no-cache"]
        self.command = [sys.executable, "-m", "dsguard", *arguments]
        self.source = snapshot(folder / "source")
        started = time.monotonic()
        assert self.run().returncode == 0
        self.seconds = time.monotonic() - started
        self.expected = snapshot(folder / "out")
        shutil.rmtree(folder / "out")

    def run(self, *before, **options):
        return subprocess.run(
            [*before, *self.command], cwd=self.folder, capture_output=True, text=True, **options
        )

    def start(self):
        return psutil.Popen(
            self.command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def check_and_rerun(self):
        assert snapshot(self.folder / "source") == self.source
        assert not (self.folder / "out").exists() or snapshot(self.folder / "out") == self.expected
        rerun = self.run()
        assert (rerun.returncode, rerun.stderr) == (0, "")
        assert snapshot(self.folder / "out") == self.expected
        assert sorted(os.listdir(self.folder)) == ["out", "source"]
        assert [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(self.folder)] == []
        shutil.rmtree(self.folder / "out")
        return json.loads(rerun.stdout)


@pytest.fixture(params=list(JOBS) if THOROUGH else ["hdf5"])
def job(tmp_path, request):
    return Job(tmp_path, request.param)


@pytest.mark.skipif(not shutil.which("strace"), reason="strace injects the faults")
@pytest.mark.parametrize(
    "calls",
    [
        "write",
        "pwrite64,writev,pwritev,pwritev2",
        "fsync,fdatasync",
        "?rename,?renameat,renameat2",
        "preadv,preadv2",
    ],
)
def test_the_nth_system_call_fails(job, calls, tmp_path_factory):
    log = tmp_path_factory.mktemp("strace") / "log"
    failed = 0
    # strace counts the calls of each process and thread apart.
    for nth in itertools.count(1) if THOROUGH else [1, 3]:
        inject = f"inject={calls}:error=EIO:when={nth}"
        run = job.run("strace", "-f", "--seccomp-bpf", "-qq", "-o", log, "-e", f"trace={calls}", "-e", inject)
        if "INJECTED" not in log.read_text(errors="replace"):
            break
        failed += 1
        assert run.returncode in (0, 3), run.stderr
        assert "Traceback" not in run.stderr
        assert "internal error" not in run.stderr
        job.check_and_rerun()
    print(f"{failed} failures of {calls}")
    assert failed or calls.startswith("pwrite")


@pytest.mark.parametrize("victim", ["parent", "worker", "interrupt"])
def test_a_kill_at_a_random_moment_and_another_during_the_resume(job, victim):
    moments = random.Random(victim)
    for _ in range(12 if THOROUGH else 1):
        for _ in range(2):
            process = job.start()
            time.sleep(job.seconds * moments.uniform(0.3, 1))
            workers = process.children()
            if victim == "worker" and workers:
                subprocess.run(["kill", "-9", str(moments.choice(workers).pid)], capture_output=True)
            else:
                os.kill(process.pid, signal.SIGINT if victim == "interrupt" else signal.SIGKILL)
            code = process.wait()
            assert code == 0 or victim != "worker" or not workers
            assert code in (0, 130, -signal.SIGINT) or victim != "interrupt"
        job.check_and_rerun()


def test_a_full_disk(job):
    def limit_files(nbytes):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, nbytes))

    for nbytes in range(500, 4000, 500) if THOROUGH else [3000]:
        run = job.run(preexec_fn=lambda nbytes=nbytes: limit_files(nbytes))
        assert (run.returncode, "Traceback" in run.stderr, "internal" in run.stderr) == (3, False, False)
        assert not (job.folder / "out").exists()
        job.check_and_rerun()


HOOK = """
import os, sys, time
if "dsguard.workers.child" not in sys.orig_argv and os.environ.get("AFTER_TWO_SHARDS"):
    replace, done = os.replace, []
    def counting(old, new):
        replace(old, new)
        done.extend([new] * ("/done/" in str(new)))
        if len(done) == 2:
            done.append(exec(os.environ["AFTER_TWO_SHARDS"]))
    os.replace = counting
"""


def after_two_shards(job, sabotage, action):
    sabotage(HOOK)
    return job.run(env=os.environ | {"AFTER_TWO_SHARDS": action})


def test_a_resume_keeps_the_finished_shards(job, sabotage):
    after_two_shards(job, sabotage, "os._exit(9)")
    assert dsguard.scan(job.folder / "out.dsguard-partial").exit_code == 3
    assert job.check_and_rerun()["resumed"] == 2


def test_a_resume_redoes_a_damaged_shard_and_all_shards_of_other_options(job, sabotage):
    after_two_shards(job, sabotage, "os._exit(9)")
    for origins in (job.folder / "out.dsguard-partial").rglob("dsguard.origins/*"):
        origins.write_bytes(b"rot")
    assert job.check_and_rerun()["resumed"] == 0
    after_two_shards(job, sabotage, "os._exit(9)")
    job.command += ["--seed", "1"]
    assert json.loads(job.run().stdout)["resumed"] == 0


def test_a_source_that_changes_fails_the_run(job, sabotage):
    touch = "os.utime('source/a.h5'); os.utime('source/photos/cat/000.jpg')"
    run = after_two_shards(job, sabotage, touch)
    assert (run.returncode, "changed while it was read" in run.stderr) == (3, True)
    assert os.listdir(job.folder) == ["source"]


def test_a_second_run_on_the_same_output_is_turned_away(job, sabotage):
    second = (
        f"import subprocess; subprocess.run({job.command!r}, env=os.environ | {{'AFTER_TWO_SHARDS': ''}})"
    )
    run = after_two_shards(job, sabotage, second)
    assert (run.returncode, "another dsguard is writing out" in run.stderr) == (0, True)
    assert snapshot(job.folder / "out") == job.expected


def test_a_writer_that_garbles_a_record_is_caught(job, sabotage):
    sabotage("""
import sys
if "dsguard.workers.child" in sys.orig_argv:
    from dsguard.sharding import writing
    block = writing.Block
    writing.Block = lambda count, columns, keys: block(count, columns | {"label": columns["label"] ^ 1}, keys)
""")
    run = job.run()
    assert (run.returncode, "failed its read-back" in run.stderr) == (3, True)
    assert os.listdir(job.folder) == ["source"]
