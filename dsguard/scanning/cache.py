"""Results of earlier scans, in SQLite. A cache that fails in any way only makes a scan slower."""

import os
import pickle
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_digest

from dsguard.fingerprint import fingerprint

MAX_BYTES = 2 << 30
FLUSH_SECONDS = 1.0
LOCK_SECONDS = 5.0
# Reading an entry renews it only this rarely, so that a re-check usually writes nothing.
RENEW_SECONDS = 24 * 3600
# Every library that has a say in a verdict, by the start of its distribution's name.
LIBRARIES = (
    "deflate", "h5py", "hdf5plugin", "isal", "lmdb", "msgpack", "numba", "numpy", "opencv", "pillow",
    "protobuf", "pyarrow", "simplejpeg", "xxhash",
)  # fmt: skip
# SQLite's errors that are about the surroundings, and leave the file sound.
NO_DAMAGE = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "PERM", "READONLY", "TOOBIG")
SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS entries (
        key BLOB, name BLOB, used INTEGER, size INTEGER, seal BLOB, value BLOB, PRIMARY KEY (key, name)
    );
"""


class Cache:
    """Values are filed under a key, which is any value with a stable repr. One key may hold several."""

    def __init__(self, *, enabled: bool) -> None:
        self.enabled = enabled
        self._writes: list[tuple[str, tuple[Any, ...]]] = []
        self._flushed = time.monotonic()

    @cached_property
    def _file(self) -> Path:
        from platformdirs import user_cache_dir

        folder = os.environ.get("DSGUARD_CACHE_DIR") or user_cache_dir("dsguard")
        # This raises for a user with no home, who would otherwise get a folder named ~.
        return Path(folder).expanduser() / "scans.sqlite"

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.touch(mode=0o600)
        # Values are pickles, so another user must not be able to plant one.
        if self._file.stat().st_uid != os.getuid():
            raise PermissionError
        database = sqlite3.connect(self._file, timeout=LOCK_SECONDS)
        # The first pragma takes the write lock, for which ranks that only read should not queue.
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            database.executescript(SCHEMA)
        database.execute("PRAGMA synchronous = OFF")
        return database

    def stay_out_of(self, folder: str) -> None:
        with self._tolerant():
            if self.enabled and self._file.resolve().is_relative_to(os.path.realpath(folder)):
                self.enabled = False

    def get(self, key: object) -> Any:
        return self.get_all(key).get(b"")

    def get_all(self, key: object) -> dict[bytes, Any]:
        values = {}
        if self.enabled:
            hashed, now = _hash(key), int(time.time())
            with self._tolerant():
                rows = self._database.execute(
                    "SELECT name, used, seal, value FROM entries WHERE key = ?", [hashed]
                )
                for name, used, seal, value in rows.fetchall():
                    if seal == _seal(hashed, name, value):
                        values[name] = pickle.loads(value)
                        if now - used > RENEW_SECONDS:
                            self._write(
                                "UPDATE entries SET used = ? WHERE key = ? AND name = ?", now, hashed, name
                            )
        return values

    def put(self, key: object, value: object, name: bytes = b"") -> None:
        if self.enabled:
            hashed, data = _hash(key), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            row = hashed, name, int(time.time()), len(data), _seal(hashed, name, data), data
            self._write("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", *row)

    def forget(self, key: object, names: Iterable[bytes]) -> None:
        for name in names:
            self._write("DELETE FROM entries WHERE key = ? AND name = ?", _hash(key), name)

    def close(self) -> None:
        self._flush()
        if "_database" in vars(self):
            self._database.close()

    def _write(self, statement: str, *parameters: object) -> None:
        self._writes.append((statement, parameters))
        # Often enough that an interrupted scan loses little.
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._flush()

    def _flush(self) -> None:
        writes, self._writes, self._flushed = self._writes, [], time.monotonic()
        if self.enabled and writes:
            with self._tolerant():
                with self._database as database:
                    for statement, parameters in writes:
                        database.execute(statement, parameters)
                self._trim()

    def _trim(self) -> None:
        size = self._file.stat().st_size
        if size > MAX_BYTES:
            with self._database as database:
                # By share, since half-empty pages can make the file twice as large as its values.
                database.execute(
                    """DELETE FROM entries WHERE rowid IN (SELECT rowid FROM (
                        SELECT rowid, sum(size + 200) OVER (ORDER BY used DESC, rowid DESC) AS newer
                        FROM entries
                    ) WHERE newer > ? * (SELECT sum(size + 200) FROM entries))""",
                    [0.75 * MAX_BYTES / size],
                )

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except OSError, OverflowError, RuntimeError:
            self.enabled = False
        except (sqlite3.Error, TypeError, UnicodeError) as error:
            self.enabled = False
            if not getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(NO_DAMAGE):
                # It is damaged. The next scan starts a new one.
                with suppress(OSError):
                    self._file.unlink()


def _hash(key: object) -> bytes:
    return xxh3_128_digest(_software() + ascii(key).encode())


def _seal(key: bytes, name: bytes, value: bytes) -> bytes:
    """SQLite has no checksums, and a flipped bit could turn a finding into a pass."""
    return xxh3_128_digest(key + name + xxh3_128_digest(value))


@cache
def _software() -> bytes:
    """What results depend on besides the data."""
    # The names of the metadata folders hold the versions; importlib.metadata would double the start-up time.
    installed = sorted(
        name
        for folder in sys.path
        if folder and os.access(folder, os.R_OK) and os.path.isdir(folder)
        for name in os.listdir(folder)
        if name.endswith("-info") and name.lower().startswith(LIBRARIES)
    )
    return xxh3_128_digest(ascii((fingerprint(), sys.version, installed)).encode())
