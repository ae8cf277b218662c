"""What every pool offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from dsguard.errors import UnfinishedError

ATTEMPTS = 3


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a task whose worker did not live to give one."""

    # A crash is a fault in the process itself. A kill comes from outside, such as the out-of-memory killer.
    fate: Literal["crashed", "killed", "hung"]
    # "crashed with SIGSEGV"
    how: str
    # What the worker last passed to `pulse.at`.
    record: int | None = None


class Pool(ABC):
    """Tasks and results are pickled. A DsguardError that a task raises is raised by `map`."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def map[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        *,
        patience: float = 1,
        most: int | None = None,
    ) -> Iterator[tuple[int, Result | Lost]]:
        """Each task's position and result, as they finish.

        `patience` multiplies the time-out, and `most` caps the tasks that run at once.
        """

    @abstractmethod
    def close(self) -> None: ...

    def warm_up(self, modules: Sequence[str], workers: int = 1) -> None:  # noqa: B027
        """Get ready for work that is about to come, and will probably need these modules."""

    def require_shared(self, sources: Sequence[str], output: str | None = None) -> None:  # noqa: B027
        """Refuse local paths that a worker cannot see: it would call files missing, or keep its shards."""

    def insist[Task, Result](
        self,
        function: Callable[[Task], Result],
        make: Callable[[int], Task],
        names: Sequence[str],
        *,
        most: int | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """Like `map`, for work that has to succeed: a lost task is made and run again, then given up.

        There is a task for each of `names`, which say what it does: "writing a.h5".
        """
        pending: Sequence[int] = range(len(names))
        for _ in range(ATTEMPTS):
            lost: dict[int, Lost] = {}
            # Syncing or uploading a large file gives no sign of life for a long time.
            for position, result in self.map(function, map(make, pending), patience=30, most=most):
                if isinstance(result, Lost):
                    lost[pending[position]] = result
                else:
                    yield pending[position], result
            if not lost:
                return
            pending = sorted(lost)
        raise UnfinishedError(
            f"a worker {lost[pending[0]].how} while {names[pending[0]]}, {ATTEMPTS} times in a row. "
            "`dsguard scan` names a record that crashes its reader; if memory ran out, lower --jobs."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
