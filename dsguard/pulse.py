"""A worker's sign of life, which its parent can read after a crash or during a hang."""

from mmap import mmap

SIZE = 16
NO_RECORD = -1
BEATS, RECORD = 0, 1

_state = memoryview(bytearray(SIZE)).cast("q")


def attach(shared: mmap) -> None:
    global _state
    _state = memoryview(shared).cast("q")


def is_watched() -> bool:
    """Whether this process is a worker, whose death its parent survives."""
    return isinstance(_state.obj, mmap)


def beat() -> None:
    """Restart the time-out. Storage does this on every read; call it in other long loops."""
    _state[BEATS] += 1


def at(record: int) -> None:
    """Name the record to blame if this process dies now."""
    _state[RECORD] = record
    beat()
