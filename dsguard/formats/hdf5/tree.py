"""Every group, array and link of a file, each once.

Links are followed here rather than by HDF5, which would read a linked file from the same Python object.
"""

import posixpath
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from h5py import h5, h5g, h5l, h5o

from dsguard import pulse, storage
from dsguard.formats.arrays.session import Session
from dsguard.formats.hdf5.locating import linked_file
from dsguard.formats.hdf5.opening import FAILURES, Opened, decoded, opened, reason
from dsguard.model.finding import UNCHECKED, Finding

# HDF5's own limit on soft and external links in one path.
MAX_HOPS = 16
MAX_DEPTH = 256


@dataclass(frozen=True)
class Member:
    """A group, an array or a named type. It stays open until the walk goes on."""

    # From the root of the walked file, without a leading slash.
    name: str
    # The file that really holds it, and its path there.
    home: Opened
    path: bytes
    address: int
    id: Any


@dataclass(frozen=True)
class Alias:
    """A further name for a member."""

    name: str
    target: str
    is_soft: bool


@dataclass(frozen=True)
class Broken:
    name: str
    finding: Finding


@dataclass(frozen=True)
class _Link:
    name: str
    file: str
    path: bytes


class DanglingError(Exception):
    """Its message continues "a link that": "leads round in a circle"."""


class Links:
    """Follows paths from one file into others, of which one is open at a time."""

    def __init__(self, main: Opened, session: Session) -> None:
        self._main, self._session = main, session
        # Every other file that a link has named, with what its superblock shows.
        self.files: dict[str, list[Finding]] = {}

    def open(self, file: str) -> Opened:
        store = storage.store(file)
        if store.absolute(file) == store.absolute(self._main.file.path):
            return self._main
        self.files.setdefault(file, [])
        if store.kind(file) != "file":
            raise DanglingError(f"leads to the file {file}, which is not there")
        home = self._session.hold("linked", file, lambda: opened(file))
        self.files[file] = [replace(finding, file=file) for finding in home.superblock.findings()]
        return home

    def resolve(self, name: str, file: str, path: bytes) -> Member:
        for _ in range(MAX_HOPS + 1):
            home = self.open(file)
            reached, id = b"/", h5o.open(home.root.id, b"/")
            steps = deque(step for step in path.split(b"/") if step not in (b"", b"."))
            while steps:
                step = steps.popleft()
                if not isinstance(id, h5g.GroupID) or not id.links.exists(step):
                    place = "" if home is self._main else f" in {file}"
                    raise DanglingError(f"leads to {decoded(path)}{place}, which is not there")
                if (kind := id.links.get_info(step).type) != h5l.TYPE_HARD:
                    break
                reached, id = posixpath.join(reached, step), h5o.open(id, step)
            else:
                return Member(name, home, reached, h5o.get_info(id).addr, id)
            target = id.links.get_val(step)
            if kind == h5l.TYPE_EXTERNAL:
                file, reached, target = linked_file(decoded(target[0]), file), b"/", target[1]
            path = posixpath.join(reached, target, *steps)
        raise DanglingError("leads round in a circle")


class Walk:
    """Hard links come first, so that an object is known by the name that it really has."""

    def __init__(self, main: Opened) -> None:
        self._session = Session()
        self._groups: deque[_Link] = deque()
        self._indirect = deque([_Link("", main.file.path, b"/")])
        self.links = Links(main, self._session)
        # The name of each member met so far, by file and address.
        self.names: dict[tuple[str, int], str] = {}

    def __iter__(self) -> Iterator[Member | Alias | Broken]:
        with self._session:
            while self._groups or self._indirect:
                if self._groups:
                    yield from self._list(self._groups.popleft())
                else:
                    yield self._follow(self._indirect.popleft())

    def _list(self, group: _Link) -> Iterator[Member | Alias | Broken]:
        home, children = self.links.open(group.file), list[bytes]()
        if group.name.count("/") >= MAX_DEPTH:
            yield _broken(group.name, UNCHECKED, f"holds groups nested more than {MAX_DEPTH} deep")
            return
        try:
            id = h5o.open(home.root.id, group.path)
            in_order = id.get_create_plist().get_link_creation_order()
            id.links.iterate(children.append, idx_type=h5.INDEX_CRT_ORDER if in_order else h5.INDEX_NAME)
        except FAILURES as error:
            yield damaged(group.name, home, error)
        for child in children:
            name, path = posixpath.join(group.name, decoded(child)), posixpath.join(group.path, child)
            try:
                if b"/" in child or child in (b"", b"."):
                    raise ValueError("its name is invalid")
                info = id.links.get_info(child)
                if info.type == h5l.TYPE_HARD:
                    yield self._meet(Member(name, home, path, info.u, h5o.open(id, child)), is_soft=False)
                else:
                    self._indirect.append(_Link(name, group.file, path))
            except FAILURES as error:
                yield damaged(name, home, error)

    def _follow(self, link: _Link) -> Member | Alias | Broken:
        try:
            return self._meet(self.links.resolve(link.name, link.file, link.path), is_soft=True)
        except DanglingError as error:
            return _broken(link.name, "file-missing", f"is a link that {error}")
        except FAILURES as error:
            message = "is a link to something unreadable" if link.name else "has a damaged root group"
            return _broken(link.name, "container-corrupt", f"{message}: {reason(error)}")

    def _meet(self, member: Member, *, is_soft: bool) -> Member | Alias:
        pulse.beat()
        file = member.home.file.path
        if (file, member.address) in self.names:
            return Alias(member.name, self.names[file, member.address], is_soft)
        self.names[file, member.address] = member.name
        if isinstance(member.id, h5g.GroupID):
            self._groups.append(_Link(member.name, file, member.path))
        return member


def _broken(name: str, rule: str, message: str) -> Broken:
    return Broken(
        name, Finding(rule, "warning" if rule == UNCHECKED else "error", message, array=name or None)
    )


def damaged(name: str, home: Opened, error: Exception) -> Broken:
    how = (
        "is lost where the file is cut off"
        if home.superblock.is_cut
        else f"has a damaged header: {reason(error)}"
    )
    return _broken(name, "container-corrupt", how)
