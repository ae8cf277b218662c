"""The nested boxes of AVIF, HEIF and JPEG 2000 files."""

from collections.abc import Iterator
from typing import NamedTuple

from dsguard.images.terms import DamageError, take


class Box(NamedTuple):
    """`start` and `end` bound the body, which may reach past the end of the data."""

    kind: bytes
    start: int
    end: int


def boxes(data: bytes, at: int, end: int) -> Iterator[Box]:
    while at < end:
        size, kind = take(">I4s", data, at)
        start = at + 8
        if size == 1:
            (size,) = take(">Q", data, start)
            start += 8
        stop = at + size if size else end
        if stop < start:
            raise DamageError(f"has an invalid box at byte {at:,}")
        yield Box(kind, start, stop)
        at = stop


def find(data: bytes, kind: bytes, at: int, end: int) -> Box | None:
    return next((box for box in boxes(data, at, end) if box.kind == kind), None)
