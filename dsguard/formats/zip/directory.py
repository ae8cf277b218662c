"""Where an archive's members lie: by its central directory or, without one, by their own headers."""

import os
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, BinaryIO

import numpy as np

from dsguard.formats.zip import LOCAL_HEADER
from dsguard.model.columns import Array
from dsguard.storage import File

# Signature, version, flags, method, time, CRC, packed size, size, and the lengths of name and extra field.
HEADER = struct.Struct("<4sHHHIIIIHH")
MAX_HEADER = HEADER.size + 2 * 0xFFFF
DESCRIPTOR = b"PK\x07\x08"
ENCRYPTED, HAS_DESCRIPTOR, UTF8 = 0x1, 0x8, 0x800
ZIP64_EXTRA, IN_ZIP64 = 1, 0xFFFFFFFF
SEARCH_BYTES = 16 << 10
# Sizes are clipped to this, which no file reaches, so that sums of them fit in 64 bits.
MAX_SIZE = 1 << 46

# `room` is what lies between a member's header and the next one, as far as the member could need it.
ENTRY = np.dtype("i8,i8,i8,u4,u2,u2,i8")
ENTRY.names = "offset", "packed", "size", "crc", "method", "flags", "room"

# A name, then the fields of ENTRY up to `room`.
type Member = tuple[Any, ...]
_fields = attrgetter("header_offset", "compress_size", "file_size", "CRC", "compress_type", "flag_bits")


@dataclass(frozen=True)
class Directory:
    names: list[str]
    entries: Array
    # What is wrong with the central directory, if the members had to be found without it.
    damage: str | None = None


def read_directory(file: File) -> Directory:
    try:
        members = _listed(file)
    except zipfile.BadZipFile, NotImplementedError, OSError, ValueError, OverflowError, struct.error:
        damage = "is cut off or damaged: the directory at its end is missing or unreadable"
        return _directory(list(_walk(file)), file.size, damage)
    # zipfile shifts every offset to fit where the directory is, which hides bytes lost or gained before it.
    if members and min(member[1] for member in members) != 0 and file.read(0, 4) == LOCAL_HEADER:
        return _directory(list(_walk(file)), file.size, "is damaged: its directory does not fit its members")
    return _directory(members, file.size)


def _listed(file: File) -> list[Member]:
    with zipfile.ZipFile(file.stream()) as archive:
        return [(_name(info), *_fields(info)) for info in archive.infolist()]


def _name(info: zipfile.ZipInfo) -> str:
    """zipfile takes a name without the UTF-8 flag for CP437. Unpacking on Linux keeps its bytes."""
    # `filename` may come from a Unicode path field instead, which CP437 cannot spell.
    name = info.orig_filename.partition("\0")[0]
    return name if info.flag_bits & UTF8 or name.isascii() else os.fsdecode(name.encode("cp437"))


def _directory(members: list[Member], end: int, damage: str | None = None) -> Directory:
    rows = [
        (offset if 0 <= offset < end else end, min(packed, MAX_SIZE), min(size, MAX_SIZE), *rest, 0)
        for _, offset, packed, size, *rest in members
    ]
    entries = np.array(rows, ENTRY)
    # Members that share bytes are how the worst bombs are built. Each gets only what lies before the next.
    order = np.argsort(entries["offset"], kind="stable")
    entries["room"][order] = np.diff(entries["offset"][order], append=end)
    entries["room"] = np.minimum(entries["room"], entries["packed"] + MAX_HEADER)
    return Directory([member[0] for member in members], entries, damage)


def _walk(file: File) -> Iterator[Member]:
    stream = file.stream()
    offset = next(_find(stream, LOCAL_HEADER, 0), None)
    while offset is not None and offset + HEADER.size <= file.size:
        stream.seek(offset)
        _, _, flags, method, _, crc, packed, size, name_size, extra_size = HEADER.unpack(
            stream.read(HEADER.size)
        )
        name, extra = stream.read(name_size), stream.read(extra_size)
        start = offset + HEADER.size + name_size + extra_size
        wide = _zip64_sizes(extra)
        if flags & HAS_DESCRIPTOR:
            crc, packed, size = _descriptor(stream, start, is_wide=wide is not None) or (0, file.size, 0)
        elif wide and IN_ZIP64 in (packed, size):
            size, packed = wide
        yield os.fsdecode(name), offset, packed, size, crc, method, flags
        stream.seek(min(start + packed, file.size))
        # After a member that lost bytes, the next header comes earlier than its size says.
        resume = start + packed if stream.read(2) == b"PK" or start + packed >= file.size else start
        offset = next(_find(stream, LOCAL_HEADER, min(resume, file.size)), None)


def _zip64_sizes(extra: bytes) -> tuple[int, int] | None:
    while len(extra) >= 20:
        kind, length, size, packed = struct.unpack_from("<HHQQ", extra)
        if kind == ZIP64_EXTRA:
            return size, packed
        extra = extra[4 + length :]
    return None


def _descriptor(stream: BinaryIO, start: int, *, is_wide: bool) -> tuple[int, int, int] | None:
    """The CRC and sizes that a streaming writer puts after a member's data."""
    fields = struct.Struct("<4xIQQ" if is_wide else "<4xIII")
    for offset in _find(stream, DESCRIPTOR, start):
        stream.seek(offset)
        crc, packed, size = fields.unpack(stream.read(fields.size).ljust(fields.size, b"\xff"))
        if packed == offset - start:
            return crc, packed, size
    return None


def _find(stream: BinaryIO, signature: bytes, start: int) -> Iterator[int]:
    while True:
        stream.seek(start)
        window = stream.read(SEARCH_BYTES)
        if (place := window.find(signature)) >= 0:
            yield start + place
            start += place + len(signature)
        elif len(window) == SEARCH_BYTES:
            start += SEARCH_BYTES - len(signature) + 1
        else:
            return
