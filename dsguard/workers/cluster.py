"""The same tasks on a Dask cluster.

Dask schedules them and reruns those of a lost machine. Each Dask thread hands its task to a child
process of its own, so a record that crashes a decoder is named just as it is locally.
"""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from dsguard.errors import DsguardError, UnfinishedError, UsageError, missing_extra
from dsguard.fingerprint import fingerprint
from dsguard.workers.base import Lost, Pool
from dsguard.workers.local import LocalPool

try:
    import distributed
except ImportError:
    raise UsageError(f"--cluster {missing_extra('cluster')}") from None

CONNECT_SECONDS = 15

_thread = threading.local()


class ClusterPool(Pool):
    def __init__(self, address: str, jobs: int | None, timeout: float) -> None:
        self._jobs = jobs
        self._timeout = timeout
        try:
            # A client that has failed on its address hangs for 30 seconds when it is collected.
            distributed.comm.get_address_host_port(address)
        except ValueError as error:
            raise UsageError(f"--cluster {address}: {error}. Expected tcp://HOST:PORT.") from error
        try:
            self._client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise UnfinishedError(f"no Dask scheduler answers: {error}. Check --cluster.") from error
        try:
            self._require_workers(CONNECT_SECONDS)
        except UnfinishedError:
            self.close()
            raise

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except DsguardError:
            raise
        except Exception as error:
            if self._client.status != "running" or isinstance(
                error, CancelledError | distributed.comm.CommClosedError
            ):
                raise UnfinishedError("lost the Dask scheduler. Run this again once it is back.") from error
            raise UnfinishedError(
                f"the Dask cluster could not run a task: {error.__cause__ or error}. "
                "The scheduler and every worker need the same dsguard as this machine."
            ) from error

    def _require_workers(self, seconds: float) -> None:
        with self._failing():
            try:
                self._client.wait_for_workers(1, timeout=seconds)
            except TimeoutError:
                raise UnfinishedError(
                    "the Dask cluster has no workers. Start some with `dask worker`."
                ) from None

    def require_shared(self, sources: Sequence[str], output: str | None = None) -> None:
        with ExitStack() as stack:
            proofs = {path: _nearest_existing(path) for path in sources if "://" not in path}
            if output is not None and "://" not in output:
                # Any machine has a /tmp, so only a new file shows that the folder is the same one.
                folder = _nearest_existing(os.path.dirname(os.path.abspath(output)))
                with suppress(OSError):
                    marker = stack.enter_context(tempfile.NamedTemporaryFile(prefix=".dsguard-", dir=folder))
                    proofs[output] = marker.name
            for path, proof in proofs.items():
                with self._failing():
                    seen = self._client.run(os.access, proof, os.F_OK)
                if blind := [worker for worker in seen if not seen[worker]]:
                    raise UsageError(
                        f"{path}: the Dask worker {blind[0]} cannot see it. "
                        "Use object storage, or a file system that every worker mounts at the same place."
                    )

    @property
    def size(self) -> int:
        with self._failing():
            return self._jobs or max(sum(self._client.nthreads().values()), 1)

    def map[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        *,
        patience: float = 1,
        most: int | None = None,
    ) -> Iterator[tuple[int, Result | Lost]]:
        waiting = enumerate(tasks)
        running: dict[Any, int] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                # A task in reserve for each thread hides the round trip, and workers come and go.
                # `most` protects one machine only.
                window = self._jobs or 2 * self.size
                for position, task in islice(waiting, max(window - len(running), 0)):
                    job = _Job(function, task, os.getcwd(), self._timeout, patience)
                    with self._failing():
                        future = self._client.submit(job, key=f"dsguard-{os.urandom(16).hex()}")
                        future.add_done_callback(finished.put)
                    running[future] = position
                if not running:
                    return
                for future in self._some_of(finished):
                    yield running.pop(future), self._outcome(future)
        finally:
            for future in running:
                future.release()

    def _some_of(self, finished: SimpleQueue[Any]) -> list[Any]:
        while True:
            try:
                return [
                    finished.get(timeout=self._timeout),
                    *(finished.get() for _ in range(finished.qsize())),
                ]
            except Empty:
                self._require_workers(self._timeout)

    def _outcome(self, future: Any) -> Any:
        with self._failing():
            try:
                return future.result()
            except distributed.KilledWorker:
                return Lost("killed", "was lost with its Dask worker")

    def close(self) -> None:
        self._client.close()


def _nearest_existing(path: str) -> str:
    """A pattern stands for its folder."""
    whole = Path(path).absolute()
    return str(next(place for place in (whole, *whole.parents) if os.path.exists(place)))


class _Job:
    """A task as one opaque callable, so that Dask does not search its arguments for futures."""

    def __init__(self, function: Any, task: Any, folder: str, timeout: float, patience: float) -> None:
        self.function, self.task, self.patience = function, task, patience
        self.folder, self.timeout = folder, timeout
        self.version = fingerprint()

    def __call__(self) -> Any:
        if self.version != fingerprint():
            raise UsageError(
                f"a Dask worker has dsguard {fingerprint()}, not {self.version}. Install the same."
            )
        # Relative paths start from the client's folder, which a job on object storage does not need.
        folder = self.folder if os.path.isdir(self.folder) else "/"
        # A child that waits for the next job would stay in a folder that has since been replaced.
        setting = folder, os.stat(folder).st_ino, self.timeout
        if getattr(_thread, "setting", None) != setting:
            if hasattr(_thread, "pool"):
                _thread.pool.close()
            _thread.pool, _thread.setting = LocalPool(1, self.timeout, folder), setting
        ((_, result),) = _thread.pool.map(self.function, [self.task], patience=self.patience)
        return result
