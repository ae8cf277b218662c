"""Arrays that only the library can read, and arrays whose bytes are in raw files of their own."""

from dataclasses import dataclass

from dsguard.formats.arrays.contiguous import Contiguous
from dsguard.formats.arrays.model import Packing, Rows, Source
from dsguard.formats.arrays.session import Session
from dsguard.model.columns import Indices
from dsguard.storage import File


@dataclass(frozen=True)
class ThroughLibrary(Source):
    file: str
    path: bytes
    packing: Packing | None
    chunk_rows: int = 1
    is_virtual: bool = False

    @property
    def band(self) -> int:
        return self.chunk_rows

    def read(self, session: Session, rows: Indices) -> Rows:
        from dsguard.formats.hdf5 import library

        array = library.open_array(session, self.file, self.path, by_name=self.is_virtual)
        return library.read_rows(array, self.file, rows, self.chunk_rows, self.packing)


@dataclass(frozen=True)
class Segment:
    file: str
    offset: int
    size: int


@dataclass(frozen=True)
class External(Contiguous):
    """The array's bytes are those of the segments, end to end."""

    segments: tuple[Segment, ...] = ()

    def read(self, session: Session, rows: Indices) -> Rows:
        return Rows(self.read_from(_Joined(session, self), rows))


class _Joined(File):
    def __init__(self, session: Session, array: External) -> None:
        self._session, self._segments = session, array.segments
        self.path, self.size = array.file, sum(segment.size for segment in array.segments)

    def _read_into(self, offset: int, target: memoryview) -> None:
        for segment in self._segments:
            if target and offset < segment.size:
                taken = min(len(target), segment.size - offset)
                target[:taken] = self._session.file(segment.file).array(segment.offset + offset, taken).data
                target = target[taken:]
            offset = max(offset - segment.size, 0)

    def close(self) -> None:
        """The session closes the files."""
