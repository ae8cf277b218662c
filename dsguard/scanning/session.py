"""What the steps of one command share: its options, its workers, the cache and the progress bar."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from dsguard.model.options import Options
from dsguard.scanning.cache import Cache
from dsguard.workers import open_pool

LIKELY_MODULES = "numpy", "dsguard.inspection.span", "dsguard.images.check", "simplejpeg"


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.started = time.time_ns()
        self.cache = Cache(enabled=not options.no_cache)
        self.pool = open_pool(options.jobs, options.cluster, options.timeout)
        self.pool.warm_up(LIKELY_MODULES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.close()
        self.cache.close()

    @contextmanager
    def progress(self, action: str, total: int, unit: str = "B") -> Iterator[Callable[[int], object]]:
        """A function that advances a bar on standard error, if the user asked for one."""
        if not self.options.progress or not total:
            yield lambda amount: None
            return
        from tqdm import tqdm

        with tqdm(desc=action, total=total, unit=unit, unit_scale=True, leave=False, delay=0.5) as bar:
            yield bar.update
