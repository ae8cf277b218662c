"""Whatever goes wrong, the source stays intact, nothing unfinished looks finished, and a rerun mends it.

The default run tries a seeded few of each kind of fault. `scripts/faults` tries them all.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

import dsguard
from tests.builders import image_folder, numbered_hdf5, snapshot

JOBS = {
    "hdf5": ["source/a.h5"],
    "lmdb": ["source/photos", "--to", "lmdb"],
    "recordio": ["source/photos", "--to", "recordio"],
}
THOROUGH = os.environ.get("DSGUARD_FAULTS") == "all"
EVERY_JOB = pytest.mark.parametrize("job", list(JOBS) if THOROUGH else ["hdf5"], indirect=True)


class Job:
    def __init__(self, folder, name):
        self.folder = folder
        numbered_hdf5(folder / "source/a.h5", 90, (40,), compression="gzip", chunks=(30, 40))
        image_folder(folder / "source/photos", 6)
        options = ["-o", "out", "--shards", "3", "--shuffle", "--json", "--no-cache", "--jobs", "1"]
        self.command = [sys.executable, "-m", "dsguard", "shard", *JOBS[name], *options]
        self.source = snapshot(folder / "source")
        assert self.run().returncode == 0
        self.expected = snapshot(folder / "out")
        shutil.rmtree(folder / "out")

    def run(self, **options):
        return subprocess.run(self.command, cwd=self.folder, capture_output=True, text=True, **options)

    def kill_at(self, calls, moment, victim, choose):
        """After about so many system calls, since a clock would mostly hit the imports."""
        process = psutil.Popen(
            [*self.command, "--jobs", "2"],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            preexec_fn=calls.attach,
        )
        while calls.count < moment and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
        hit = False
        with suppress(psutil.NoSuchProcess):
            if targets := process.children() if victim == "worker" else [process]:
                choose(targets).send_signal(signal.SIGINT if victim == "interrupt" else signal.SIGKILL)
                hit = True
        code = process.wait()
        assert (
            code
            in {"parent": (0, -signal.SIGKILL), "worker": (0,), "interrupt": (0, 130, -signal.SIGINT)}[victim]
        )
        return hit and (victim == "worker" or code != 0), code

    def check_unharmed(self):
        assert snapshot(self.folder / "source") == self.source
        assert not (self.folder / "out").exists() or snapshot(self.folder / "out") == self.expected

    def check_finished(self):
        assert snapshot(self.folder / "out") == self.expected
        assert sorted(os.listdir(self.folder)) == ["out", "source"]
        assert [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(self.folder)] == []
        shutil.rmtree(self.folder / "out")

    def check_and_rerun(self):
        self.check_unharmed()
        rerun = self.run()
        assert (rerun.returncode, rerun.stderr) == (0, "")
        self.check_finished()
        return json.loads(rerun.stdout)


@pytest.fixture
def job(tmp_path, request):
    return Job(tmp_path, getattr(request, "param", "hdf5"))


@EVERY_JOB
@pytest.mark.parametrize("kind", ["write", "sync", "rename", "read"] if THOROUGH else ["write", "read"])
def test_the_nth_system_call_fails(job, kind, faults):
    for run in faults(job.run, kind, quick=4):
        # A failing disk says nothing about the data, so the code is never 1.
        assert run.returncode in (0, 3), run.stderr
        job.check_and_rerun()


def test_a_kill_at_the_nth_step(job, faults):
    for run in faults(job.run, "rename remove", quick=9, kills=True):
        assert run.returncode in (0, -signal.SIGKILL), run.stderr
        job.check_and_rerun()


@EVERY_JOB
def test_kills_at_random_moments_and_during_resumes(job, watch, thorough):
    job.run(preexec_fn=(calls := watch()).attach)
    job.check_finished()
    moments, total, kills, resumes = random.Random(str(job.command[4:])), calls.count, Counter(), 0
    for victim in itertools.cycle(["parent", "interrupt", "worker", "parent", "parent", "worker"]):
        is_resume = (job.folder / "out.dsguard-partial").exists()
        hit, code = job.kill_at(watch(), moments.randint(1, total), victim, moments.choice)
        kills[victim] += hit
        resumes += hit and is_resume
        job.check_unharmed()
        if code == 0:
            job.check_finished()
        if kills["parent"] + kills["worker"] >= (70 if thorough else 2):
            break
    job.check_and_rerun()
    print(f"kills: {dict(kills)}, {resumes} of them during a resume")


@EVERY_JOB
def test_a_full_disk(job, thorough, tmp_path_factory):
    """On a small file system of its own, which fills up after the check of free space, and then grows."""
    if subprocess.run("unshare -rm mount -t tmpfs disk .", shell=True, cwd=job.folder).returncode:
        pytest.skip("this user cannot mount a private file system")
    script = """
        mount -t tmpfs -o size=$PAGES disk $DISK
        "$@" -o $DISK/out >/dev/null; echo $? $(ls $DISK)
        mount -o remount,size=9m $DISK
        "$@" -o $DISK/out >/dev/null; echo $? $(ls $DISK)
        diff -r -x shards.txt out $DISK/out
    """
    job.run()
    job.command = ["unshare", "-rm", "sh", "-c", script, "sh", *job.command]
    disk = tmp_path_factory.mktemp("disk")
    for failures, pages in enumerate(range(1, 99) if thorough else [8]):
        run = job.run(env=os.environ | {"DISK": disk, "PAGES": f"{4 * pages}k"})
        first, second = run.stdout.splitlines()
        assert (second, run.returncode) == ("0 out", 0), run.stderr
        if thorough and first == "0 out":
            print(f"{failures} full disks")
            break
        assert first in ("3", "3 out.dsguard-partial")
        assert "No space left" in run.stderr or "are free" in run.stderr
        assert "internal error" not in run.stderr
    assert snapshot(job.folder / "source") == job.source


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
    assert not dsguard.scan(job.folder / "out.dsguard-partial").complete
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


def test_a_disk_that_garbles_a_record_is_caught(job, sabotage):
    """The shard changes just as it leaves the page cache."""
    sabotage("""
import sys
if "dsguard.workers.child" in sys.orig_argv:
    from dsguard.storage import disk
    def garble(path, stop=0):
        if path.endswith(".h5") and not stop:
            import h5py
            with h5py.File(path, "r+") as file:
                file["label"][0] ^= 1
    disk.evict = garble
""")
    run = job.run()
    assert (run.returncode, "failed its read-back" in run.stderr) == (3, True)


def test_a_writer_that_garbles_a_record_is_caught(job, sabotage):
    sabotage("""
import sys
if "dsguard.workers.child" in sys.orig_argv:
    from dsguard.sharding import proof
    block = proof.Block
    proof.Block = lambda count, columns, keys: block(count, columns | {"label": columns["label"] ^ 1}, keys)
""")
    run = job.run()
    assert (run.returncode, "failed its read-back" in run.stderr) == (3, True)
    assert os.listdir(job.folder) == ["source"]
