"""The framing: a magic, a word of flag and length, the payload, and padding to a multiple of four.

A writer cuts a payload into parts at every aligned magic in it, so an aligned magic always starts a frame.
"""

import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from dsguard import pulse
from dsguard.formats.recordio import MAGIC
from dsguard.model.columns import Blobs, Bytes, Indices, as_blobs
from dsguard.payloads import wire
from dsguard.storage import File, is_url

HEADER = struct.Struct("<II")
MAGIC_WORD = int.from_bytes(MAGIC, "little")
LENGTH_BITS = 29
TOO_LONG = 1 << LENGTH_BITS
WHOLE, FIRST, MIDDLE, LAST = range(4)
_RECORD_START = re.compile(re.escape(MAGIC) + rb"...[\x00-\x3f]", re.DOTALL)
# In one stretch. Past this many damaged places, or false starts, the rest counts as one.
_MOST_FAULTS = 10_000
# A request to an object store costs about as much as this many bytes.
_REMOTE_READ = 1 << 19
_FIRST_WINDOW, _LARGEST_WINDOW = 1 << 12, 1 << 22


class FileBytes:
    """A range of a file that is sliced like bytes in memory, and read only then."""

    def __init__(self, file: File, start: int, stop: int) -> None:
        self.file, self.start, self._size = file, start, stop - start
        self._ahead = _REMOTE_READ if is_url(file.path) else 0
        self._held_from, self._held = 0, memoryview(b"")

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, where: slice) -> memoryview:
        start, stop = where.start, min(where.stop, self._size)
        if start < self._held_from or stop > self._held_from + len(self._held):
            self._held_from = start
            self._held = self.file.array(self.start + start, max(stop - start, self._ahead)).data
        return self._held[start - self._held_from : stop - self._held_from]


type Data = memoryview | FileBytes


class Record(NamedTuple):
    # Where each part of the payload starts, and its length.
    parts: list[tuple[int, int]]
    end: int

    def payload(self, data: Data) -> bytes:
        return MAGIC.join(data[start : start + length] for start, length in self.parts)


class Gap(NamedTuple):
    """Bytes in which no whole record starts."""

    start: int
    stop: int


@dataclass
class Walk:
    starts: array[int] = field(default_factory=lambda: array("q"))
    # The payload's size, for each start.
    sizes: array[int] = field(default_factory=lambda: array("q"))
    # The records in several parts, by their start.
    split: dict[int, Record] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    # Whether the last record lacks nothing but its padding.
    unpadded: bool = False

    def drop_last(self) -> int:
        self.sizes.pop()
        self.split.pop(self.starts[-1], None)
        return self.starts.pop()


def record_at(data: Data, at: int) -> Record | None:
    """The record that starts here, if all its frames are whole. Its padding may lie beyond the data."""
    parts: list[tuple[int, int]] = []
    while at + HEADER.size <= len(data):
        magic, word = HEADER.unpack(data[at : at + HEADER.size])
        flag, length = divmod(word, TOO_LONG)
        if magic != MAGIC_WORD or flag not in ((MIDDLE, LAST) if parts else (WHOLE, FIRST)):
            return None
        if at + HEADER.size + length > len(data):
            return None
        parts.append((at + HEADER.size, length))
        at += HEADER.size + length + -length % 4
        if flag in (WHOLE, LAST):
            return Record(parts, at)
    return None


def walk(data: Data, most: int | None = None) -> Walk:
    """Find the records in data that should begin with one, or just the first `most`. Damage is skipped."""
    found, at = Walk(), 0
    while at < len(data) and (most is None or len(found.starts) < most):
        pulse.beat()
        if most is None:
            at = _hop(data, at, found)
        if at < len(data):
            at = _step(data, at, found)
    found.unpadded = at > len(data)
    return found


def tiled(buffer: Bytes) -> tuple[Indices, Indices] | None:
    """The starts and sizes at once, if the aligned magics are just those of whole records end to end."""
    starts = aligned_magics(buffer)
    sizes = wire.numbers_at(buffer, starts + len(MAGIC), "<u4").astype(np.int64)
    ends = starts + HEADER.size + sizes + -sizes % 4
    fits = np.array_equal(np.append(0, ends), np.append(starts, len(buffer))) and (sizes < TOO_LONG).all()
    return (starts, sizes) if fits else None


def _hop(data: Data, at: int, found: Walk) -> int:
    """Pass over records of one sound frame."""
    unpack, add_start, add_size, size = HEADER.unpack, found.starts.append, found.sizes.append, len(data)
    while at + 8 <= size:
        magic, length = unpack(data[at : at + 8])
        end = at + (length + 11 & -4)
        if magic != MAGIC_WORD or length >= TOO_LONG or end > size:
            break
        add_start(at)
        add_size(length)
        at = end
    return at


def _step(data: Data, at: int, found: Walk) -> int:
    if record := record_at(data, at):
        found.starts.append(at)
        found.sizes.append(sum(length + len(MAGIC) for _, length in record.parts) - len(MAGIC))
        if len(record.parts) > 1:
            found.split[at] = record
        return record.end
    # If bytes were lost, the record before has swallowed the start of the next one.
    follows_record = found.starts and not (found.gaps and found.gaps[-1].stop == at)
    if len(found.gaps) >= _MOST_FAULTS:
        found.gaps.append(Gap(at, len(data)))
    elif follows_record and data[at : at + len(MAGIC)] != MAGIC:
        resumed = next_start(data, found.starts[-1] + 1, trust_aligned=True)
        found.gaps.append(Gap(found.drop_last() if resumed < at else at, resumed))
    else:
        found.gaps.append(Gap(at, next_start(data, at + 1, trust_aligned=True)))
    return found.gaps[-1].stop


def next_start(data: Data, at: int, *, trust_aligned: bool) -> int:
    """The first record start from here on, or the end. An untrusted one needs a frame after its record."""
    for start in islice(_candidates(data, at), _MOST_FAULTS):
        if trust_aligned and not start % 4:
            return start
        record = record_at(data, start)
        if record and (record.end >= len(data) or MAGIC.startswith(data[record.end : record.end + 4])):
            return start
    return len(data)


def _candidates(data: Data, at: int) -> Iterator[int]:
    size = _FIRST_WINDOW
    while at < len(data):
        for match in _RECORD_START.finditer(data[at : at + size + HEADER.size - 1]):
            yield at + match.start()
        at, size = at + size, min(4 * size, _LARGEST_WINDOW)


def payloads_at(file: File, offsets: Indices, most: int = TOO_LONG, expected: int = 0) -> Blobs:
    """The payloads of records anywhere in a file, or their first bytes. Absent where no record starts.

    A payload of up to `expected` bytes comes in the same read as its header.
    """
    heads = file.gather(offsets, np.full(len(offsets), HEADER.size + min(most, expected)))
    magics, words = wire.leading(heads, HEADER.size).view("<u4").astype(np.int64).T
    framed = (magics == MAGIC_WORD) & (heads.sizes >= HEADER.size)
    plain = framed & (words < TOO_LONG) & (offsets + HEADER.size + words <= file.size)
    sizes = np.minimum(words, most)
    payloads = wire.only(Blobs(heads.buffer, heads.starts + HEADER.size, sizes), plain)
    longer = np.flatnonzero(plain & (sizes > expected))
    payloads = wire.replaced(payloads, longer, file.gather(offsets[longer] + HEADER.size, sizes[longer]))
    data = FileBytes(file, 0, file.size)
    others = np.flatnonzero(framed & ~plain)
    records = (record_at(data, offset) for offset in offsets[others].tolist())
    return wire.replaced(
        payloads, others, Blobs.of(record and record.payload(data)[:most] for record in records)
    )


def aligned_magics(buffer: Bytes) -> Indices:
    return 4 * np.flatnonzero(buffer[: len(buffer) & -4].view("<u4") == MAGIC_WORD)


def framed(payloads: Blobs) -> Blobs:
    """Each payload as it is written to a file."""
    headers = np.column_stack([np.full(len(payloads), MAGIC_WORD), payloads.sizes]).astype("<u4")
    padding = Blobs(np.zeros(4, np.uint8), np.zeros(len(payloads), np.int64), -payloads.sizes % 4)
    frames = wire.joined(as_blobs(headers), payloads, padding)
    magics = aligned_magics(frames.buffer)
    if len(magics) == len(frames):
        return frames
    rows = np.flatnonzero(np.diff(np.searchsorted(magics, frames.starts), append=len(magics)) > 1)
    return wire.replaced(frames, rows, Blobs.of(map(_in_parts, payloads[rows]))).copy()


def _in_parts(payload: memoryview) -> bytes:
    cuts = aligned_magics(np.frombuffer(payload, np.uint8)).tolist()
    starts, stops = [0, *(cut + len(MAGIC) for cut in cuts)], [*cuts, len(payload)]
    flags = [FIRST, *[MIDDLE] * (len(cuts) - 1), LAST]
    frames = (
        HEADER.pack(MAGIC_WORD, flag * TOO_LONG + stop - start) + payload[start:stop]
        for flag, start, stop in zip(flags, starts, stops, strict=True)
    )
    return b"".join(frames) + bytes(-len(payload) % 4)
