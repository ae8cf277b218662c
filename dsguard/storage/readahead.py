"""Keep many reads in flight, but only once they turn out to reach a disk or a network.

For what is in the page cache, asking ahead would cost more than the reads.
"""

import os
import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

Read = TypeVar("Read")

FIRST_LOOK, LATER_LOOKS = 4, 64
IN_FLIGHT = 16


def ahead(reads: Sequence[Read], request: Callable[[Read], None]) -> Iterator[Read]:
    """Give the reads in order. If making them fetches anything, threads `request` those still to come."""
    before, done = _blocks_fetched(), 0
    while done < len(reads) and _blocks_fetched() == before:
        step = LATER_LOOKS if done else FIRST_LOOK
        yield from reads[done : done + step]
        done += step
    if done >= len(reads) or not hasattr(os, "posix_fadvise"):
        yield from reads[done:]
        return
    from concurrent.futures import ThreadPoolExecutor

    waiting = iter(reads[done:])

    def request_all() -> None:
        for read in waiting:
            # The real read reports the failure.
            with suppress(OSError, ValueError):
                request(read)

    with ThreadPoolExecutor(IN_FLIGHT) as threads:
        for _ in range(IN_FLIGHT):
            threads.submit(request_all)
        yield from reads[done:]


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
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock
