"""TIFF's directories of tagged values, which EXIF and multi-picture JPEG use as well."""

import struct
from collections.abc import Iterator

from dsguard.images.terms import DamageError, require, take

RATIONALS = (5, 10)
# The bytes that one value of each type takes.
_SIZES = {
    1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8,
}  # fmt: skip
_INTEGERS = {1: "B", 3: "H", 4: "I", 5: "I", 8: "H", 9: "I", 10: "I", 13: "I", 16: "Q", 18: "Q"}
_SIGNATURES = {b"II*\0": "<I", b"MM\0*": ">I", b"II+\0": "<Q", b"MM\0+": ">Q"}


class Directory:
    def __init__(self, data: bytes, at: int) -> None:
        self._data = data
        pointer = _SIGNATURES[data[:4]]
        self._order, self._word = order, word = pointer[0], pointer[1]
        self._room = room = struct.calcsize(word)
        (count,) = take(order + ("H" if word == "I" else "Q"), data, at)
        start = at + (2 if word == "I" else 8)
        self.end = start + count * (4 + 2 * room)
        require(data, self.end)
        entries = struct.iter_unpack(f"{order}HH{word}{word}", data[start : self.end])
        # Each tag has a type, a count, and either its values or their offset.
        self.entries: dict[int, tuple[int, int, int, int]] = {entry[0]: entry for entry in entries}

    def following(self) -> int:
        return int(take(self._order + self._word, self._data, self.end)[0])

    def extent(self) -> int:
        """The offset at which the last of the values ends."""
        ends = (
            offset + size
            for _, kind, count, offset in self.entries.values()
            if (size := count * _SIZES.get(kind, 0)) > self._room
        )
        return max(ends, default=0)

    def raw(self, tag: int) -> bytes:
        _, kind, count, offset = self.entries.get(tag, (tag, 0, 0, 0))
        size = count * _SIZES.get(kind, 0)
        if size <= self._room:
            return struct.pack(self._order + self._word, offset)[:size]
        require(self._data, offset + size)
        return self._data[offset : offset + size]

    def numbers(self, tag: int) -> tuple[int, ...]:
        """A tag's integers, with two for each fraction."""
        code = _INTEGERS.get(self.entries[tag][1]) if tag in self.entries else None
        if not code:
            return ()
        raw = self.raw(tag)
        return struct.unpack(f"{self._order}{len(raw) // struct.calcsize(code)}{code}", raw)

    def number(self, tag: int, default: int = 0) -> int:
        return next(iter(self.numbers(tag)), default)


def chain(data: bytes) -> Iterator[Directory]:
    """The main directories in order; there is at least one. A loop ends the chain, as in libtiff."""
    if data[:4] not in _SIGNATURES:
        raise DamageError("has no TIFF header")
    pointer = _SIGNATURES[data[:4]]
    (at,) = take(pointer, data, struct.calcsize(pointer))
    if not at:
        raise DamageError("has no directory: its writer did not finish")
    seen = {0}
    while at not in seen:
        seen.add(at)
        directory = Directory(data, at)
        yield directory
        at = directory.following()
