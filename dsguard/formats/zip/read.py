"""Members of an archive, unpacked and held against their CRCs."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import deflate
import numpy as np
from isal import isal_zlib

from dsguard import pulse, storage, text
from dsguard.formats import loose
from dsguard.formats.zip import LOCAL_HEADER, Members
from dsguard.formats.zip.directory import ENCRYPTED, HEADER, MAX_HEADER
from dsguard.formats.zip.survey import survey
from dsguard.model.columns import Blobs, Columns
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.parts import SPAN_BYTES, SPAN_RECORDS, Span
from dsguard.model.records import Batch, Content
from dsguard.storage import File

__all__ = ["interpret", "read", "survey"]

MAX_MEMBER_BYTES = 256 << 20
# Deflate cannot do better than this.
MAX_RATIO = 1032
LOT_BYTES = SPAN_BYTES // 4
_INFLATE_ERRORS: Any = (deflate.DeflateError, isal_zlib.error)


class _DamageError(Exception):
    """Says what is wrong with a member."""


def read(span: Span, quick: bool) -> Iterator[Batch]:
    members: Members = span.where
    with storage.open_file(span.file) as file:
        for rows in members.lots(LOT_BYTES, SPAN_RECORDS):
            yield _batch(file, members, rows, quick)


def interpret(span: Span, batch: Batch) -> Content:
    return loose.interpret(span, batch) if span.where.are_records else Content({})


def _batch(file: File, members: Members, rows: slice, quick: bool) -> Batch:
    entries, names = members.entries[rows], members.names[rows]
    wanted = np.where(entries["room"] > MAX_MEMBER_BYTES + MAX_HEADER, HEADER.size, entries["room"])
    raw = file.gather(entries["offset"], np.minimum(wanted, 2 * loose.QUICK_BYTES) if quick else wanted)
    values: list[bytes | memoryview | None] = []
    findings = []
    for record, (entry, stored) in enumerate(zip(entries.tolist(), raw, strict=True)):
        value = _unpack(entry, stored, file.size, quick)
        if isinstance(value, Finding):
            findings.append(replace(value, record=record, key=names.text(record), offset=entry[0]))
        values.append(None if isinstance(value, Finding) else value)
        pulse.beat()
    files = Blobs.of(values)
    columns: Columns = {loose.FILE: files}
    if members.labels is not None:
        columns[loose.LABEL] = members.labels[rows]
    return Batch(len(files), columns, names, entries["size"], lost=~files.present, findings=findings)


def _unpack(
    entry: tuple[Any, ...], stored: memoryview, end: int, quick: bool
) -> bytes | memoryview | Finding:
    offset, packed, size, crc, method, flags, room = entry
    try:
        data = _data(stored, packed, room, is_last=offset + room >= end)
        if reason := _unsupported(method, flags, packed, size):
            return unchecked(reason)
        if quick:
            return _head(data, method)
        content = data if method == zipfile.ZIP_STORED else deflate.deflate_decompress(data, max(size, 1))
        if (len(content), deflate.crc32(content)) != (size, crc):
            raise _DamageError("is damaged: its bytes do not match their CRC")
        return content
    except _INFLATE_ERRORS:
        return corrupt("is damaged: its data does not inflate to its size")
    except _DamageError as error:
        return corrupt(str(error))


def _data(stored: memoryview, packed: int, room: int, *, is_last: bool) -> memoryview:
    if len(stored) >= HEADER.size and stored[:4] != LOCAL_HEADER:
        raise _DamageError("is damaged: no member starts where the directory says")
    start = HEADER.size + (sum(HEADER.unpack_from(stored)[-2:]) if len(stored) >= HEADER.size else 0)
    if start + packed > room:
        raise _DamageError(
            "is cut off by the archive's end" if is_last else "is damaged: it overlaps the next member"
        )
    return stored[start : start + packed]


def _unsupported(method: int, flags: int, packed: int, size: int) -> str | None:
    if flags & ENCRYPTED:
        return "is encrypted; unpack the archive and scan the folder"
    if method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return f"is packed with zip method {method}, not deflate; unpack the archive and scan the folder"
    if size > packed * (MAX_RATIO if method else 1):
        raise _DamageError(
            f"is damaged: {text.size(packed)} cannot hold the {text.size(size)} that it claims"
        )
    if max(size, packed) > MAX_MEMBER_BYTES:
        return f"holds {text.size(max(size, packed))}, over the limit of 256 MiB for one member"
    return None


def _head(data: memoryview, method: int) -> bytes | memoryview:
    if method == zipfile.ZIP_STORED:
        return data[: loose.QUICK_BYTES]
    return isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(data, loose.QUICK_BYTES)
