"""Files whose records can only be found by walking from one to the next: tar and TFRecord."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsguard import storage, text
from dsguard.formats import compression
from dsguard.model.columns import Blobs, Indices
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Part, Span
from dsguard.payloads import wire
from dsguard.storage import File

# A batch of this size is still in the processor's cache when it is checked.
BATCH_BYTES = SPAN_BYTES // 4
MAX_RECORD_BYTES = 512 << 20
HEADER_READ = 8 << 10
DATA_READ = 1 << 20


def too_large(size: int) -> Finding:
    return unchecked(f"holds {text.size(size)}, over the limit of 512 MiB for one record")


class Source:
    """A file's content through a window that only moves forward."""

    def __init__(self, file: File, codec: str | None, *, small_reads: bool) -> None:
        self._file = file
        self._pieces = compression.decompress(file, codec) if codec else None
        self._ahead = HEADER_READ if small_reads and not storage.is_url(file.path) else BATCH_BYTES
        self._start = 0
        self._window = memoryview(b"")
        # Why a compressed file's content ended early, once that is known.
        self.fault: Finding | None = None

    def resumed(self, offset: int, window: memoryview) -> Source:
        """Go to any place in an uncompressed file, given the bytes that have been read from there."""
        self._start, self._window = offset, window
        return self

    def view(self, offset: int, size: int) -> memoryview:
        """Bytes from an offset, which stay valid; fewer than `size` only where the content ends."""
        at = offset - self._start
        if at + size > len(self._window):
            if self._pieces is None:
                self._window = self._file.array(offset, max(size, self._ahead)).data
            else:
                self._window = self._unpack(self._pieces, at, size)
            self._start, at = offset, 0
        return self._window[at : at + size]

    def _unpack(self, pieces: Iterator[bytes], at: int, size: int) -> memoryview:
        kept = [self._window[at:]]
        reached = len(self._window)
        try:
            for piece in pieces:
                if reached + len(piece) > at:
                    kept.append(memoryview(piece)[max(at - reached, 0) :])
                reached += len(piece)
                if reached >= at + size:
                    break
        except compression.BrokenStreamError as error:
            self.fault = corrupt(str(error))
        except compression.BombError as error:
            self.fault = unchecked(str(error))
        return memoryview(b"".join(kept))

    def ending(self, message: str, offset: int) -> Finding:
        """The finding for content that stops too soon."""
        return self.fault or corrupt(message, offset)


@dataclass(frozen=True)
class Stretch:
    """Part of a file, from the start of one record to the start of another or to the end."""

    codec: str | None = None
    start: int = 0
    stop: int | None = None

    @property
    def is_whole(self) -> bool:
        return not self.start and self.stop is None


@dataclass(frozen=True)
class Picked:
    """Single records of an uncompressed file, in any order."""

    starts: Indices
    # How far it is from each to the record after it; 0 for the last in the file.
    reaches: Indices

    @classmethod
    def of(cls, records: Indices, offsets: Indices) -> Picked:
        starts = offsets[records]
        return cls(starts, offsets.take(records + 1, mode="clip") - starts)

    def span(self, part: Part, where: object) -> Span:
        return Span(part.format, part.path, where, int(self.reaches.sum()), len(self.starts))

    def lots(self, file: File) -> Iterator[tuple[Picked, Blobs]]:
        """A batch's worth at a time, with the bytes from each record up to the next."""
        # A long way to the next may be mostly damage or stray members, so then the walk reads for itself.
        sizes = self.reaches * (self.reaches <= SPAN_BYTES)
        for rows in wire.lots(np.where(sizes, sizes, BATCH_BYTES), BATCH_BYTES):
            yield Picked(self.starts[rows], self.reaches[rows]), file.gather(self.starts[rows], sizes[rows])

    def places(self, file: File, windows: Blobs) -> Iterator[tuple[Source, Stretch]]:
        """What it takes to walk each record of a lot."""
        source = Source(file, None, small_reads=True)
        for start, reach, window in zip(self.starts.tolist(), self.reaches.tolist(), windows, strict=True):
            yield source.resumed(start, window), Stretch(None, start, start + reach if reach else None)


class Cut(NamedTuple):
    stretch: Stretch
    nbytes: int
    records: int


def is_worth_cutting(file: File, codec: str | None, hints: Hints) -> bool:
    """Walking the headers first would unpack a compressed file twice, and fetch a remote one twice."""
    return codec is None and file.size > SPAN_BYTES and not (hints.uncut or storage.is_url(file.path))


def cuts(lots: Iterable[tuple[int, int]], size: int) -> list[Cut]:
    """Join runs of records, each given as its offset and count, into stretches of about a span."""
    made = []
    start = records = 0
    for offset, count in lots:
        if count and records and (offset - start >= SPAN_BYTES or records >= SPAN_RECORDS):
            made.append(Cut(Stretch(None, start, offset), offset - start, records))
            start, records = offset, 0
        records += count
    return [*made, Cut(Stretch(None, start), size - start, records)]
