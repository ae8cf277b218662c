"""The same tasks on a Dask cluster.

Dask schedules them and reruns those of a lost machine. Each Dask thread hands its task to a child
process of its own, so a record that crashes a decoder is named just as it is locally.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from dsguard.errors import UnfinishedError, UsageError, missing_extra
from dsguard.version import __version__
from dsguard.workers.base import Lost, Pool, Result, Task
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
            self._client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UnfinishedError(f"no Dask scheduler answers: {error}. Check --cluster.") from error
        try:
            self._require_workers(CONNECT_SECONDS)
        except UnfinishedError:
            self.close()
            raise

    def _require_workers(self, seconds: float) -> None:
        try:
            self._client.wait_for_workers(1, timeout=seconds)
        except OSError as error:
            raise UnfinishedError(
                "the Dask cluster has no workers. Start some with `dask worker`."
            ) from error

    @property
    def size(self) -> int:
        return self._jobs or max(sum(self._client.nthreads().values()), 1)

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        *,
        patience: float = 1,
        most: int | None = None,
    ) -> Iterator[tuple[int, Result | Lost]]:
        waiting = enumerate(tasks)
        # A task in reserve for each thread hides the round trip. `most` protects one machine only.
        window = self._jobs or 2 * self.size
        running: dict[Any, int] = {}
        try:
            while True:
                for position, task in islice(waiting, window - len(running)):
                    job = _Job(function, task, os.getcwd(), self._timeout, patience)
                    running[self._client.submit(job, key=f"dsguard-{os.urandom(16).hex()}")] = position
                if not running:
                    return
                for future in self._finished(list(running)):
                    yield running.pop(future), _outcome(future)
        finally:
            for future in running:
                future.release()

    def _finished(self, futures: list[Any]) -> set[Any]:
        while True:
            try:
                with self._client.as_current():
                    return set(distributed.wait(futures, self._timeout, "FIRST_COMPLETED").done)
            except TimeoutError:
                self._require_workers(self._timeout)

    def close(self) -> None:
        self._client.close()


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker:
        return Lost("killed", "was lost with its Dask worker")


class _Job:
    """A task as one opaque callable, so that Dask does not search its arguments for futures."""

    def __init__(self, function: Any, task: Any, folder: str, timeout: float, patience: float) -> None:
        self.function, self.task, self.patience = function, task, patience
        self.setting = folder, timeout
        self.version = __version__

    def __call__(self) -> Any:
        if self.version != __version__:
            raise UsageError(
                f"a Dask worker has dsguard {__version__}, not {self.version}. Install the same."
            )
        if getattr(_thread, "setting", None) != self.setting:
            if hasattr(_thread, "pool"):
                _thread.pool.close()
            folder, timeout = _thread.setting = self.setting
            # Relative paths start from the client's folder, which a job on object storage does not need.
            _thread.pool = LocalPool(1, timeout, folder if os.path.isdir(folder) else None)
        ((_, result),) = _thread.pool.map(self.function, [self.task], patience=self.patience)
        return result
