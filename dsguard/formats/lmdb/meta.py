"""The two meta pages at the start of a file, of which the later one describes the database."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from dsguard.formats.base import NotThisFormatError
from dsguard.formats.lmdb import MAGIC
from dsguard.formats.lmdb.layout import Geometry
from dsguard.storage import File

NO_PAGE = 2**64 - 1
REVERSED_KEYS, DUPLICATE_KEYS, INTEGER_KEYS, ENCRYPTED = 0x02, 0x04, 0x08, 0x2000
# These say how the several values under a key are stored.
_OF_DUPLICATES = 0x70
TREE = struct.Struct("<IHHQQQQQ")
# The magic, the version, an address and the map size; two trees; the last page and the transaction.
_META = struct.Struct(f"<4sI16x{TREE.size}s{TREE.size}sQQ")
_VERSIONS = {16: 1, 24: 3}
_PAGE_SIZES = [1 << bits for bits in range(8, 17)]
_META_PAGE = 8
_LARGEST_MAP = 1 << 47


class Tree(NamedTuple):
    # In the tree of free pages, the page size.
    pad: int
    flags: int
    depth: int
    branch_pages: int
    leaf_pages: int
    overflow_pages: int
    entries: int
    root: int

    @property
    def has_valid_flags(self) -> bool:
        return bool(self.flags & DUPLICATE_KEYS or not self.flags & _OF_DUPLICATES)


@dataclass(frozen=True)
class Meta:
    geometry: Geometry
    free: Tree
    main: Tree
    last_page: int
    transaction: int

    @property
    def nbytes(self) -> int:
        return (self.last_page + 1) * self.geometry.page_size

    @property
    def least_pages(self) -> int:
        """LMDB 1.0 does not open a file with fewer."""
        trees = [tree for tree in (self.free, self.main) if tree.root != NO_PAGE]
        used = 2 + sum(tree.branch_pages + tree.leaf_pages + tree.overflow_pages for tree in trees)
        return max([used, *(tree.root for tree in trees)])


class UnsupportedError(Exception):
    """An LMDB file of a kind that cannot be read here."""


def read(file: File) -> list[Meta]:
    """The sound meta pages, the later first. LMDB opens a file only if there are two."""
    head = file.read(0, _PAGE_SIZES[-1] + 256)
    first = _at(head, 0)
    places = [first.geometry.page_size] if first else _PAGE_SIZES
    seconds = (meta for at in places if (meta := _at(head, at)) and meta.geometry.page_size == at)
    metas = [meta for meta in (first, next(seconds, None)) if meta]
    if not metas:
        _refuse_other_kinds(head)
    if any(meta.geometry.modern and meta.free.flags & ENCRYPTED for meta in metas):
        raise UnsupportedError("is encrypted")
    return sorted(metas, key=lambda meta: -meta.transaction)


def _at(head: bytes, start: int) -> Meta | None:
    for header, version in _VERSIONS.items():
        if start + header + _META.size > len(head) or not head[start + header - 6] & _META_PAGE:
            continue
        magic, own_version, free, main, last_page, transaction = _META.unpack_from(head, start + header)
        free, main = Tree(*TREE.unpack(free)), Tree(*TREE.unpack(main))
        opens = (
            free.pad in _PAGE_SIZES and main.pad <= free.pad - header and last_page * free.pad < _LARGEST_MAP
        )
        if (magic, own_version) == (MAGIC, version) and opens:
            return Meta(Geometry(header, free.pad), free, main, last_page, transaction)
    return None


def _refuse_other_kinds(head: bytes) -> None:
    if head[12:16] == MAGIC:
        raise UnsupportedError("was written by a 32-bit program")
    if MAGIC[::-1] in (head[12:16], head[16:20], head[24:28]):
        raise UnsupportedError("was written on a big-endian machine")
    if head[24:32] == MAGIC + b"\2\0\0\0":
        raise UnsupportedError("has data version 2, as lmdb-js writes it")
    if MAGIC not in (head[16:20], head[24:28]):
        raise NotThisFormatError
