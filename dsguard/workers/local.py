"""Worker processes on this machine.

Each is a fresh interpreter with one task at a time, so a death points at one task, and the worker's
pulse at one record. The pools of joblib and multiprocessing cannot serve: one death fails all their
tasks, and a daemonic host such as a Celery worker may not start them at all.
"""

import fcntl
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

from dsguard import pulse
from dsguard.errors import DsguardError
from dsguard.workers import channel
from dsguard.workers.base import Lost, Pool

POLL_SECONDS = 0.5
CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL}
ENVIRONMENT = {
    # The pool supplies the parallelism.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Some damage shows only in what OpenCV prints.
    "OPENCV_LOG_LEVEL": "WARNING",
    # Let glibc reuse a batch's memory for the next, on any thread, and not fault in fresh pages each time.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class _Worker:
    def __init__(self, folder: str | None, modules: Sequence[str] = ()) -> None:
        self.socket, theirs = socket.socketpair()
        # The host may have set a default time-out.
        self.socket.setblocking(True)
        theirs.setblocking(True)
        with theirs, tempfile.TemporaryFile() as file, ExitStack() as copies:
            file.truncate(pulse.SIZE)
            self._pulse = memoryview(mmap.mmap(file.fileno(), pulse.SIZE)).cast("q")
            # In a daemon that has closed its standard streams, these could have the numbers of the worker's.
            descriptors = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 3) for each in (theirs, file)]
            for descriptor in descriptors:
                copies.callback(os.close, descriptor)
            # -P and the filter keep the working folder, which may be a dataset, off the import path.
            search = [entry for entry in sys.path if entry and isinstance(entry, str)]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dsguard.workers.child", *map(str, descriptors), *modules],
                pass_fds=descriptors,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=folder,
                env=os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(search)},
            )
        self.task = -1
        self._beats = 0
        self._silence = 0.0

    def give[Task, Result](self, position: int, function: Callable[[Task], Result], task: Task) -> None:
        self.task, self._silence = position, 0.0
        self._pulse[pulse.RECORD] = pulse.NO_RECORD
        # If it has died, the next read says so.
        with suppress(ConnectionError):
            channel.send(self.socket.fileno(), (function, task))

    def silent_for(self, elapsed: float) -> float:
        beats, self._beats = self._beats, self._pulse[pulse.BEATS]
        self._silence = self._silence + elapsed if beats == self._beats else 0.0
        return self._silence

    def kill(self) -> None:
        self._process.kill()

    def stop(self) -> int:
        with self._process, self.socket:
            self.kill()
        return self._process.returncode

    def bury(self, timeout: float | None = None) -> Lost:
        status = self.stop()
        record = self._pulse[pulse.RECORD]
        blamed = None if record == pulse.NO_RECORD else record
        if timeout is not None:
            return Lost("hung", f"made no progress for {timeout:g} s", blamed)
        if -status in CRASHES:
            return Lost("crashed", f"crashed with {signal.Signals(-status).name}", blamed)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return Lost("killed", how, blamed)


def _usable_cpus(_: None) -> int:
    """joblib knows a container's CPU quota. Importing it alters warning filters, so a worker asks."""
    from joblib import cpu_count

    return int(cpu_count())


class LocalPool(Pool):
    def __init__(self, jobs: int | None, timeout: float, folder: str | None = None) -> None:
        self._jobs = jobs
        self._timeout = timeout
        self._folder = folder
        self._modules: Sequence[str] = ()
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []

    @cached_property
    def size(self) -> int:
        if self._jobs is not None:
            return self._jobs
        # With so few CPUs, a quota could change too little to repay asking for it.
        if hasattr(os, "sched_getaffinity") and (allowed := len(os.sched_getaffinity(0))) <= 2:
            return allowed
        # Another worker can start while the first one finds out.
        self.warm_up((), workers=2)
        ((_, count),) = self.insist(_usable_cpus, lambda _: None, ["starting"])
        return count

    def warm_up(self, modules: Sequence[str], workers: int = 1) -> None:
        self._modules = [*self._modules, *modules]
        while len(self._idle) + len(self._busy) < min(workers, self._jobs or workers):
            self._idle.insert(0, _Worker(self._folder, self._modules))

    def map[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        *,
        patience: float = 1,
        most: int | None = None,
    ) -> Iterator[tuple[int, Result | Lost]]:
        waiting, limit = self._start_for(enumerate(tasks), most)
        upcoming = next(waiting, None)
        finished: list[tuple[int, Result | Lost]] = []
        try:
            while upcoming or self._busy or finished:
                while upcoming and len(self._busy) < limit:
                    worker = self._idle.pop() if self._idle else _Worker(self._folder)
                    self._busy.append(worker)
                    worker.give(upcoming[0], function, upcoming[1])
                    upcoming = next(waiting, None)
                # Only now, so that the workers are busy while the caller is.
                yield from finished
                finished = self._collect(self._timeout * patience) if self._busy else []
        finally:
            while self._busy:
                self._busy.pop().stop()

    def _start_for[Task](self, tasks: Iterator[Task], most: int | None) -> tuple[Iterator[Task], int]:
        """Start the workers that these tasks need. Return the same tasks, and how many may run at once."""
        first = list(islice(tasks, 2))
        # A single task need not wait for the count of CPUs.
        limit = min(self.size, most or self.size) if len(first) > 1 else 1
        first += islice(tasks, max(limit - 2, 0))
        # All at once, since handing over a large task waits until its worker has started.
        self.warm_up((), workers=min(limit, len(first)))
        return chain(iter(first), tasks), limit

    def _collect(self, timeout: float) -> list[tuple[int, Any]]:
        started = time.monotonic()
        poll = select.poll()
        for worker in self._busy:
            poll.register(worker.socket, select.POLLIN)
        ready = dict(poll.poll(1000 * POLL_SECONDS))
        # Time that this process spent suspended is nobody's hang.
        elapsed = min(time.monotonic() - started, 2 * POLL_SECONDS)
        finished = []
        for worker in list(self._busy):
            if worker.socket.fileno() in ready:
                try:
                    result = channel.receive(worker.socket.fileno())
                    self._idle.append(worker)
                except EOFError:
                    result = worker.bury()
            elif worker.silent_for(elapsed) > timeout:
                result = worker.bury(timeout)
            else:
                continue
            self._busy.remove(worker)
            if isinstance(result, DsguardError):
                raise result
            finished.append((worker.task, result))
        return finished

    def close(self) -> None:
        # Each takes a while to give back its memory, so all are told before any is waited for.
        for worker in self._busy + self._idle:
            worker.kill()
        for workers in self._busy, self._idle:
            while workers:
                workers.pop().stop()
