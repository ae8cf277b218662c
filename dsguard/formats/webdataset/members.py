"""Walk a tar archive member by member, and find the way on after damage."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dsguard import text
from dsguard.formats.sequential import DATA_READ, MAX_RECORD_BYTES, Source, Stretch, too_large
from dsguard.formats.webdataset.headers import BLOCK, END, MAGIC_AT, RECORD, name_in, pax_values, size_in
from dsguard.model.finding import Finding, corrupt, unchecked

MAX_EXTENSION_BYTES = 1 << 20
# GNU tar's records reach this size only if someone asks for it.
MAX_PADDING = 1 << 20

type Kind = Literal["file", "folder", "link", "other"]

_KINDS: dict[int, Kind] = {
    **dict.fromkeys(b"\x0007S", "file"),
    **dict.fromkeys(b"12", "link"),
    ord("5"): "folder",
}
_EXTENSIONS = frozenset(b"LKxXg")
_WITHOUT_DATA = frozenset(b"123456")
_GNU_SPARSE, _GNU_NAME, _PAX_GLOBAL, _GNU_LINK = b"SLgK"


class Member(NamedTuple):
    name: bytes
    kind: Kind
    # Of its first header.
    offset: int
    size: int
    data: bytes | memoryview
    # Why its data cannot be had.
    fault: Finding | None = None


class Gap(NamedTuple):
    """A place where no member could be read."""

    finding: Finding
    # Whether it seems to reach back into the member before it.
    harms_previous: bool = False
    # Whether at least one member stood there.
    swallows: bool = False


class Walk:
    """`keep` is how much of each member's data is wanted; None for all."""

    def __init__(self, source: Source, stretch: Stretch, keep: int | None) -> None:
        self._source, self._stretch, self._keep = source, stretch, keep
        self._position: int | None = stretch.start
        self._ends_in_zero = False
        self._repeated: tuple[bytes, int | None] = b"", None

    def __iter__(self) -> Iterator[Member | Gap]:
        while self._position is not None and self._position != self._stretch.stop:
            if (found := self._next(self._position)) is not None:
                yield found

    def _next(self, first: int) -> Member | Gap | None:
        at = first
        extended: dict[bytes, bytes] = {}
        while True:
            header = self._source.view(at, BLOCK).tobytes()
            # Many writers put the same extended header before every member.
            size = self._repeated[1] if header == self._repeated[0] else size_in(header)
            if size is None:
                return self._no_header(at, header, promised=at > first)
            if header[156] not in _EXTENSIONS:
                return self._member(first, at + BLOCK, header, size, extended)
            self._repeated = header, size
            try:
                extended.update(self._extension(header[156], at + BLOCK, size))
            except ValueError:
                return self._skip(at + BLOCK, corrupt("has a damaged extended header", at))
            at += BLOCK + size + -size % BLOCK
            if header[156] == _PAX_GLOBAL:
                self._position = at
                return None

    def _extension(self, kind: int, start: int, size: int) -> dict[bytes, bytes]:
        if size > MAX_EXTENSION_BYTES:
            raise ValueError("too long")
        data = self._source.view(start, size).tobytes()
        if len(data) < size or kind == _GNU_LINK:
            return {}
        return {b"path": data.partition(b"\0")[0]} if kind == _GNU_NAME else pax_values(data)

    def _member(
        self, first: int, start: int, header: bytes, size: int, extended: dict[bytes, bytes]
    ) -> Member:
        name, flag, fault = name_in(header), header[156], None
        if extended or flag == _GNU_SPARSE:
            name = extended.get(b"GNU.sparse.name") or extended.get(b"path", name)
            size = int(extended.get(b"size", size))
            if flag == _GNU_SPARSE or b"GNU.sparse.major" in extended or b"GNU.sparse.size" in extended:
                fault = unchecked(f"{shown(name)} is stored as a sparse file; pack it again without --sparse")
                start = self._after_sparse_map(start, more=flag == _GNU_SPARSE and header[482] != 0)
        if flag in _WITHOUT_DATA:
            size = 0
        kind = "folder" if name.endswith(b"/") else _KINDS.get(flag, "other")
        if size > MAX_RECORD_BYTES:
            fault = too_large(size)
        data: bytes | memoryview = b""
        if fault is None and self._keep != 0:
            view = self._source.view(start, size if self._keep is None else min(size, self._keep))
            data = view if self._keep is None else bytes(view)
        last = self._source.view(start + size - 1, 1) if size else b"-"
        if not last:
            self._position = None
            message = f"is cut off inside {shown(name)}, which should have {text.size(size)}"
            return Member(name, kind, first, 0, b"", self._source.ending(message, first))
        self._position, self._ends_in_zero = start + size + -size % BLOCK, not last[0]
        return Member(name, kind, first, size, data, fault)

    def _after_sparse_map(self, start: int, *, more: bool) -> int:
        while more:
            more = any(self._source.view(start + 504, 1))
            start += BLOCK
        return start

    def _no_header(self, at: int, header: bytes, *, promised: bool) -> Gap | None:
        if header and not any(header) and not promised:
            return self._after_zeros(at)
        if len(header) == BLOCK:
            return self._skip(at, corrupt("has a damaged member header", at))
        self._position = None
        place = "inside a member's header" if header or promised else "between members"
        message = (
            f"is cut off {place}, where loaders stop without an error: its closing zero blocks are missing"
        )
        return Gap(self._source.ending(message, at))

    def _after_zeros(self, start: int) -> Gap | None:
        at = start
        while chunk := bytes(self._source.view(at, DATA_READ)):
            if chunk.count(0) < len(chunk):
                return self._false_end(start, at + len(chunk) - len(chunk.lstrip(b"\0")))
            at += len(chunk)
        self._position = None
        if self._source.fault:
            return Gap(self._source.fault)
        # Padding fills the last record, whose size is the usual one or a power of two.
        if at - start - len(END) < max(RECORD, min(at & -at, MAX_PADDING)):
            return None
        message = f"ends in {text.size(at - start)} of zeros, as an unfinished download does"
        return Gap(corrupt(message, start), self._ends_in_zero)

    def _false_end(self, start: int, resumes: int) -> Gap:
        message = (
            "has zeros in place of a member header, where loaders stop without an error, and more data after"
        )
        ends_archive = resumes - start == len(END) or (resumes - start > len(END) and resumes % RECORD == 0)
        if ends_archive and size_in(bytes(self._source.view(resumes, BLOCK))) is not None:
            self._position = resumes
            return Gap(corrupt("is archives joined end to end, of which loaders read only the first", start))
        gap = self._skip(resumes, corrupt(message, start), aligned_with=start)
        return gap._replace(harms_previous=gap.harms_previous or self._ends_in_zero)

    def _skip(self, start: int, finding: Finding, aligned_with: int | None = None) -> Gap:
        """Go on at the next sound header. If that is out of step, bytes were lost or added before it."""
        self._position = find_header(self._source, start)
        shift = 0 if self._position is None else self._position - (aligned_with or start)
        return Gap(self._source.fault or finding, shift % BLOCK != 0, swallows=True)


def find_header(source: Source, start: int, stop: int | None = None) -> int | None:
    step = 64 * BLOCK
    while stop is None or start < stop:
        chunk = bytes(source.view(start, step + BLOCK - 1))
        magic = chunk.find(b"ustar", MAGIC_AT)
        while magic >= 0:
            if size_in(chunk[magic - MAGIC_AT : magic - MAGIC_AT + BLOCK]) is not None:
                return start + magic - MAGIC_AT
            magic = chunk.find(b"ustar", magic + 1)
        if len(chunk) < step + BLOCK - 1:
            break
        start += step
    return None


def decoded(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def shown(name: bytes) -> str:
    return text.printable(decoded(name[:200]))
