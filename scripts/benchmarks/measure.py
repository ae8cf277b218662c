"""Time whole commands, and watch their memory."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Peer:
    title: str
    command: str
    # How many times as fast as this peer dsguard should be.
    target: float | None = None


@dataclass(frozen=True)
class Run:
    seconds: float
    # The peak of anonymous memory, summed over all processes.
    memory: int
    # Processor seconds: of the first process, and of all.
    parent: float
    total: float


@dataclass(frozen=True)
class Bench:
    folder: Path
    photos: Path
    scale: float
    runs: int
    cold: bool

    def scaled(self, count):
        return max(int(count * self.scale), 1)

    def remove(self, *names):
        for path in (self.folder / name for name in names):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def compare(self, work, command, *peers, runs=None, reads=True):
        """Take turns, so that a drift in the machine's speed hits all alike. Outputs go to `out`."""
        commands = [command, *(peer.command for peer in peers)]
        # The first run compiles the kernel, or fills the scan cache.
        self.run(command, reads)
        rounds = [[self.run(each, reads) for each in commands] for _ in range(runs or self.runs)]
        own = [each[0] for each in rounds]
        seconds = f"{median(run.seconds for run in own):.2f} s"
        load = f"{max(r.memory for r in own) / 1e6:,.0f} MB | {self.parent_shares(own)}"
        load = load if own[0].seconds > 10 * SAMPLE_SECONDS else " | "
        for index, peer in enumerate(peers, 1):
            ratio = median(each[index].seconds / each[0].seconds for each in rounds)
            theirs = f"{peer.title} | {median(each[index].seconds for each in rounds):.2f} s"
            goal = f"{peer.target:.2f}{'' if ratio >= peer.target else ', missed'}" if peer.target else ""
            print(f"| {work} | {seconds} | {theirs} | {ratio:.2f} | {goal} | {load} |", flush=True)
            work, seconds, load = "", "", " | "

    def parent_shares(self, runs):
        """With its start-up, and without: that is what a scan of one image takes it."""
        (self.folder / "start.jpg").write_bytes(min(self.photos.iterdir()).read_bytes())
        start = median(self.run("dsguard scan start.jpg --no-cache", True).parent for _ in range(5))
        shares = (median(max(r.parent - s, 0) / max(r.total - s, 0.01) for r in runs) for s in (0, start))
        return "{:.1%}; {:.1%}".format(*shares)

    def inputs_of(self, command):
        for path in (self.folder / word for word in set(command.split()) & set(os.listdir(self.folder))):
            yield from filter(Path.is_file, [path, *path.rglob("*")])

    def run(self, command, reads):
        self.remove("out")
        os.sync()
        # Warm inputs are read anew for each run, since some machines evict idle pages within seconds.
        for path in self.inputs_of(command) if reads else ():
            with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
                if self.cold:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                while not self.cold and os.sendfile(nowhere.fileno(), file.fileno(), None, 1 << 30):
                    pass
        environment = os.environ | {"DSGUARD_CACHE_DIR": str(self.folder / "cache")}
        started = time.perf_counter()
        process = psutil.Popen(
            ["bash", "-c", command], cwd=self.folder, env=environment, stdout=subprocess.DEVNULL
        )
        peaks, done = [0], threading.Event()
        watcher = threading.Thread(target=_watch, args=(process, peaks, done))
        watcher.start()
        # Leave it unreaped for a moment, so that its processor times can still be read.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.perf_counter() - started
        times = process.cpu_times()
        done.set()
        watcher.join()
        if process.wait():
            sys.exit(f"failed with exit code {process.returncode}: {command}")
        self.remove("out")
        return Run(seconds, max(peaks), sum(times[:2]), sum(times[:4]))


def _watch(process, peaks, done):
    while not done.wait(SAMPLE_SECONDS):
        with suppress(psutil.Error):
            usages = [each.memory_info() for each in [process, *process.children(recursive=True)]]
            peaks.append(sum(usage.rss - usage.shared for usage in usages))
