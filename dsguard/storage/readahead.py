"""Keep many reads in flight, but only once they turn out to reach a disk or a network.

For what is in the page cache, asking ahead would cost more than the reads.
"""

import os
import resource
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise, starmap

FIRST_RUN, LATER_RUNS = 4, 128
IN_FLIGHT = 16


def runs(count: int, request: Callable[[int], None]) -> Iterator[slice]:
    """Cut reads into short runs. Once making one fetches anything, threads `request` those still to come."""
    before = _blocks_fetched()
    coming = starmap(slice, pairwise([0, *range(FIRST_RUN, count, LATER_RUNS), count]))
    for run in coming:
        yield run
        if run.stop < count and _blocks_fetched() > before and hasattr(os, "posix_fadvise"):
            with _requesting(iter(range(run.stop, count)), request):
                yield from coming


@contextmanager
def _requesting(waiting: Iterator[int], request: Callable[[int], None]) -> Iterator[None]:
    from concurrent.futures import ThreadPoolExecutor

    def request_all() -> None:
        for read in waiting:
            # The real read reports the failure.
            with suppress(OSError, ValueError):
                request(read)

    with ThreadPoolExecutor(IN_FLIGHT) as threads:
        # The reads work just as well where no more threads may start.
        with suppress(RuntimeError):
            for _ in range(IN_FLIGHT):
                threads.submit(request_all)
        try:
            yield
        finally:
            deque(waiting, maxlen=0)


def request_range(descriptor: int, offset: int, size: int) -> None:
    os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_WILLNEED)


def request_file(path: str, size: int) -> None:
    """A size of 0 means all of it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        request_range(descriptor, 0, size)
    finally:
        os.close(descriptor)


def _blocks_fetched() -> int:
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_inblock
