"""Put entries into a new LMDB 0.9 database."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import lmdb
import numpy as np

from dsguard import pulse
from dsguard.errors import RefusedError, StorageError
from dsguard.model.columns import Blobs

LONGEST_KEY = 511
# Commits fall after fixed amounts of data, so the file does not depend on how the records arrive.
_COMMIT_BYTES = 2 << 20
_ENTRY_OVERHEAD = 64
_SPARE_MAP = 64 << 20


class Database:
    def __init__(self, environment: lmdb.Environment) -> None:
        self._environment = environment
        self._pending: list[list[tuple[Blobs, Blobs]]] = []
        self._added = 0

    def add(self, families: list[tuple[Blobs, Blobs]], *, appending: bool) -> None:
        """Records, as the keys and values of each of their entries. `appending` promises ascending keys."""
        costs = sum(np.maximum(values.sizes, 0) + _ENTRY_OVERHEAD for _, values in families)
        reached = self._added + np.cumsum(costs)
        stops = np.flatnonzero(np.diff(reached // _COMMIT_BYTES, prepend=self._added // _COMMIT_BYTES)) + 1
        self._added += int(np.sum(costs))
        for first, stop in zip([0, *stops], [*stops, None], strict=True):
            self._pending.append([(keys[first:stop], values[first:stop]) for keys, values in families])
            if stop is not None:
                self.commit(appending=appending)
        # What waits for the next commit must not keep a large block in memory.
        self._pending[-1] = [(keys.copy(), values.copy()) for keys, values in self._pending[-1]]

    def commit(self, *, appending: bool) -> None:
        pieces = [piece for family in zip(*self._pending, strict=True) for piece in family]
        self._put(((keys[values.present], values[values.present]) for keys, values in pieces), appending)
        self._pending = []

    def put(self, entries: dict[bytes, bytes]) -> None:
        self._put([(Blobs.of(entries), Blobs.of(entries.values()))], appending=False)

    def _put(self, given: Iterable[tuple[Blobs, Blobs]], appending: bool) -> None:
        environment, pieces = self._environment, list(given)
        page_size = environment.stat()["psize"]
        # An entry can cost a split leaf, its copy, and a page of slack after its value.
        needed = sum(values.nbytes + (3 * page_size + LONGEST_KEY) * len(values) for _, values in pieces)
        used = environment.info()["last_pgno"] * page_size
        if used + needed + _SPARE_MAP // 2 > environment.info()["map_size"]:
            environment.set_mapsize(((used + needed) // _SPARE_MAP + 2) * _SPARE_MAP)
        with environment.begin(write=True) as transaction:
            for keys, values in pieces:
                if keys.sizes.max(initial=0) > LONGEST_KEY:
                    raise RefusedError(f"a key is longer than the {LONGEST_KEY} bytes that LMDB 0.9 allows")
                entries = zip(keys, values, strict=True)
                given_count, added = transaction.cursor().putmulti(entries, overwrite=False, append=appending)
                if added < given_count:
                    raise RefusedError("the sources share keys that must be kept; shard them one at a time")
        pulse.beat()


@contextmanager
def created(folder: str) -> Iterator[Database]:
    """Syncing is left to the caller."""
    os.mkdir(folder)
    try:
        with lmdb.open(
            folder, lock=False, sync=False, metasync=False, mode=0o666, lib_version=0
        ) as environment:
            yield Database(environment)
    except lmdb.Error as error:
        raise StorageError(f"{folder}: {error}") from error
