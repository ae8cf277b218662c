"""From an array's header to the quickest way of reading it, and the rows that are known to be missing."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import h5py
import numpy as np
from h5py import h5d

from dsguard import storage, text
from dsguard.formats.arrays.contiguous import Contiguous
from dsguard.formats.arrays.model import (
    CUT_OFF,
    NEVER_WRITTEN,
    Fault,
    Gap,
    Packing,
    Source,
    StoredArray,
    damage,
    unreadable,
)
from dsguard.formats.hdf5 import virtual
from dsguard.formats.hdf5.chunk_table import list_chunks
from dsguard.formats.hdf5.chunks import Chunked, grid_of
from dsguard.formats.hdf5.decoding import Decoder
from dsguard.formats.hdf5.elements import Element, element_of
from dsguard.formats.hdf5.filters import filters_of, is_simple
from dsguard.formats.hdf5.headers import layout_version
from dsguard.formats.hdf5.heap import POINTER, Heap
from dsguard.formats.hdf5.locating import raw_file
from dsguard.formats.hdf5.opening import LARGEST_FILE, decoded
from dsguard.formats.hdf5.sources import External, Segment, ThroughLibrary
from dsguard.formats.hdf5.tree import Member

# For a chunk that has to be in memory at once, and for any chunk.
MAX_HELD_CHUNK_BYTES = 512 << 20
MAX_CHUNK_BYTES = (1 << 32) - 1
MAX_VIRTUAL_DEPTH = 4
# The newest version of an array's layout that HDF5 1.10 reads.
PORTABLE_LAYOUT = 4
# The oldest whose chunk indexes have checksums.
CHECKSUMMED_LAYOUT = 4

PAST_THE_END = damage("lies past the end of the file")


@dataclass
class Described:
    array: StoredArray
    depends: list[str] = field(default_factory=list)
    is_portable: bool = True


def describe(member: Member, depth: int = 0) -> Described:
    """Raises one of FAILURES if the header is damaged."""
    shape = (0,) if (stated := member.id.shape) is None else stated
    element = element_of(member.id.get_type())
    if element.kind == "unsupported":
        blank = StoredArray(member.name, shape, np.dtype(np.uint8), element.kind, None)
        return Described(_all(blank, unreadable("has a type that NumPy lacks, so h5py cannot read it")))
    plist, packing = member.id.get_create_plist(), element.packing(shape)
    filters = filters_of(plist)
    array = StoredArray(
        member.name,
        shape,
        element.numbers(packing),
        element.kind,
        None,
        packing=packing,
        filters=tuple(filter.name for filter in filters),
        fill=fill_of(member, plist),
    )
    described = Described(array, is_portable=element.is_portable)
    layout = plist.get_layout()
    place = member.home.superblock.base + member.address
    version = layout_version(member.home.file, place) if layout == h5d.CHUNKED else 0
    described.is_portable &= version <= PORTABLE_LAYOUT
    missing = [filter.name for filter in filters if not filter.is_available]
    if not prod(shape):
        return described
    if prod(shape) * max(element.dtype.itemsize, POINTER.itemsize) >= LARGEST_FILE:
        described.array = _all(array, unreadable("claims more bytes than a file can hold"))
    elif missing:
        message = f"needs the filter {text.some(missing)}, which neither h5py nor hdf5plugin has"
        described.array = _all(array, unreadable(message))
    elif layout == h5d.CHUNKED:
        described.array = _chunked(member, plist, element, array, version)
    elif layout == h5d.VIRTUAL:
        described.array = _virtual(member, plist, array, described.depends, depth)
    elif plist.get_external_count():
        described.array = _external(member, plist, element, array, described.depends)
    elif layout == h5d.CONTIGUOUS:
        described.array = _contiguous(member, element, array)
    else:
        described.array = replace(array, source=ThroughLibrary(member.home.file.path, member.path, packing))
    return described


def _all(array: StoredArray, fault: Fault) -> StoredArray:
    rows = min(array.rows, LARGEST_FILE)
    return replace(
        array,
        shape=(rows, *array.shape[1:]) if array.shape else (),
        gaps=(Gap.run(fault, 0, rows),) if rows else (),
    )


def fill_of(member: Member, plist: Any) -> bytes:
    if plist.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return b""
    dtype = element_of(member.id.get_type()).dtype
    return (
        b""
        if dtype.hasobject or dtype.shape
        else np.array(h5py.Dataset(member.id).fillvalue, dtype).tobytes()
    )


def _cell_bytes(member: Member, element: Element, array: StoredArray) -> int | None:
    """The size of an element in the file, if it can be read without the library."""
    superblock = member.home.superblock
    if array.packing in (Packing.TEXT, Packing.NUMBERS):
        return POINTER.itemsize if superblock.address_bytes == superblock.length_bytes == 8 else None
    return element.dtype.itemsize if element.is_plain else None


def _direct(member: Member, array: StoredArray, source: Source) -> Source:
    if not array.packing:
        return source
    superblock = member.home.superblock
    return Heap(source, member.home.file.path, superblock.base, superblock.end, array.dtype.itemsize)


def _contiguous(member: Member, element: Element, array: StoredArray) -> StoredArray:
    file, superblock = member.home.file.path, member.home.superblock
    source: Source = ThroughLibrary(file, member.path, array.packing)
    stored_bytes = member.id.get_storage_size()
    if not stored_bytes:
        return replace(_all(array, NEVER_WRITTEN), source=source if array.packing is Packing.NESTED else None)
    offset, itemsize = member.id.get_offset() or 0, _cell_bytes(member, element, array)
    width = itemsize or max(stored_bytes // prod(array.shape), 1)
    extent = Contiguous(file, offset, array.shape, width, room=min(superblock.size, superblock.end) - offset)
    gaps = tuple(replace(gap, fault=CUT_OFF if superblock.is_cut else PAST_THE_END) for gap in extent.gaps)
    return replace(array, source=_direct(member, array, extent) if itemsize else source, gaps=gaps)


def _chunked(member: Member, plist: Any, element: Element, array: StoredArray, version: int) -> StoredArray:
    file, chunk, filters = member.home.file.path, plist.get_chunk(), filters_of(plist)
    if len(chunk) != len(array.shape):
        raise ValueError("its chunks have another rank than the array")
    itemsize = _cell_bytes(member, element, array) if is_simple(filters) or not array.packing else None
    chunk_bytes = prod(chunk) * (itemsize or element.dtype.itemsize)
    touched = chunk_bytes * prod(grid_of(array.shape, chunk)[1:])
    if not array.packing and touched > array.row_bytes:
        array = replace(array, touched=touched)
    exact = chunk_bytes if itemsize and not filters and chunk_bytes <= MAX_CHUNK_BYTES else None
    listing = list_chunks(
        member.id, chunk, member.home.superblock, exact, has_checksums=version >= CHECKSUMMED_LAYOUT
    )
    decoder = Decoder(file, member.path, chunk, grid_of(array.shape, chunk), itemsize or 0, filters)
    chunked = Chunked(decoder, array.shape, listing.table, array.fill)
    is_direct = bool(itemsize) and listing.is_whole
    limit = MAX_CHUNK_BYTES if is_direct and decoder.streams else MAX_HELD_CHUNK_BYTES
    if chunk_bytes > limit and member.id.get_storage_size():
        return _all(array, unreadable(f"has chunks of {text.size(chunk_bytes)}, too large to decode"))
    slow = ThroughLibrary(file, member.path, array.packing, chunk[0])
    return replace(array, source=_direct(member, array, chunked) if is_direct else slow, gaps=listing.gaps)


def _external(
    member: Member, plist: Any, element: Element, array: StoredArray, depends: list[str]
) -> StoredArray:
    if not element.is_plain:
        return _all(array, unreadable("is in external raw files, with a type that needs converting"))
    segments, gaps, start, total = [], [], 0, array.rows * array.row_bytes
    for index in range(plist.get_external_count()):
        name, offset, size = plist.get_external(index)
        segment = Segment(raw_file(decoded(name), member.home.file.path), offset, min(size, total - start))
        present, fault = _present(segment)
        if present < segment.size:
            gaps.append(
                Gap.run(
                    fault, (start + present) // array.row_bytes, -(-(start + segment.size) // array.row_bytes)
                )
            )
        segments.append(segment)
        depends.append(segment.file)
        start += segment.size
    if start < total:
        raise ValueError("its external files are declared smaller than the array")
    room = int(gaps[0].starts[0]) * array.row_bytes if gaps else total
    source = External(
        member.home.file.path, 0, array.shape, array.dtype.itemsize, room, segments=tuple(segments)
    )
    return replace(array, source=source, gaps=tuple(gaps))


def _present(segment: Segment) -> tuple[int, Fault]:
    """How much of a segment is there, and what to say of the rest."""
    if storage.store(segment.file).kind(segment.file) != "file":
        return 0, Fault("file-missing", "error", f"is stored in {segment.file}, which is not there")
    with storage.open_file(segment.file) as file:
        return max(file.size - segment.offset, 0), damage(f"lies past the end of {segment.file}")


def _virtual(member: Member, plist: Any, array: StoredArray, depends: list[str], depth: int) -> StoredArray:
    file = member.home.file.path
    if storage.is_url(file):
        return _all(array, unreadable("is virtual, and HDF5 finds its sources only on a local disk"))
    if depth == MAX_VIRTUAL_DEPTH:
        return _all(
            array, unreadable(f"is virtual, with sources nested more than {depth} deep or in a circle")
        )

    def source_array(inner: Member) -> StoredArray:
        described = describe(inner, depth + 1)
        depends.extend(described.depends)
        return described.array

    gaps = virtual.gaps(member.home, plist, array.rows, source_array, depends)
    return replace(array, source=ThroughLibrary(file, member.path, array.packing, is_virtual=True), gaps=gaps)
