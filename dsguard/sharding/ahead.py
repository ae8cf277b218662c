"""Let threads work a little ahead of a consumer, and no further, so that memory stays bounded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = thread.submit(next, items, None)
            yield item


def map_ahead[Item, Result](
    work: Callable[[Item], list[Result]], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """The results of each item in turn."""
    with ThreadPoolExecutor(threads) as pool:
        coming = (pool.submit(work, item) for item in items)
        under_way = deque(islice(coming, threads))
        while under_way:
            under_way.extend(islice(coming, 1))
            yield from under_way.popleft().result()
