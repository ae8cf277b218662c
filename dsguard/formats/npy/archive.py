"""The arrays of a .npz file, which is a zip archive of .npy files."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from isal import isal_zlib

from dsguard import storage
from dsguard.formats.arrays.contiguous import Contiguous
from dsguard.formats.arrays.model import (
    Fault,
    Gap,
    Rows,
    Shape,
    Source,
    StoredArray,
    cell,
    damage,
    unreadable,
)
from dsguard.formats.arrays.parts import Contents
from dsguard.formats.arrays.session import Session, Spill, inflated, pieces
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.npy import NAME, ZIP_SIGNATURE, header
from dsguard.model.columns import Indices

LOCAL_HEADER_BYTES = 30
ENCRYPTED = 1
# Deflate cannot shrink anything by more than this.
MAX_RATIO = 1032


@dataclass(frozen=True)
class Packed:
    """Where a member's bytes lie."""

    file: str
    offset: int
    packed_size: int
    size: int
    is_deflated: bool
    crc: int

    def plain(self, file: storage.File, most: int | None = None) -> Iterator[bytes | memoryview]:
        """Raises ValueError for damage. `most` limits how much of the file is read."""
        packed = pieces(file, self.offset, min(self.packed_size, most or self.packed_size))
        return inflated(packed, wrapped=False) if self.is_deflated else packed

    def start(self, file: storage.File, count: int) -> bytes:
        data = b""
        for piece in self.plain(file, 2 * count + 4096):
            data += piece
            if len(data) >= count:
                break
        return data


@dataclass(frozen=True)
class Member(Source):
    """One checksum covers the whole array, so no row is handed out before all have been read once."""

    packed: Packed
    # The array within the member's plain bytes.
    values: Contiguous

    @property
    def band(self) -> int:
        return prod(self.values.shape[:1]) or 1

    def read(self, session: Session, rows: Indices) -> Rows:
        held = session.hold(("member", self.packed), None, lambda: self._checked(session))
        if isinstance(held, Fault):
            blank = np.zeros((), cell(self.values.itemsize))
            return Rows(
                np.broadcast_to(blank, (len(rows), *self.values.shape[1:])), {held: np.ones(len(rows), bool)}
            )
        shift = 0 if self.packed.is_deflated else self.packed.offset
        return Rows(replace(self.values, offset=self.values.offset + shift).read_from(held, rows))

    def flattened(self) -> tuple[Source, Shape]:
        values, shape = self.values.flattened()
        return Member(self.packed, values), shape

    @contextmanager
    def _checked(self, session: Session) -> Iterator[storage.File | Fault]:
        file, packed = session.file(self.packed.file), self.packed
        with Spill(packed.size if packed.is_deflated else 0) as spill:
            try:
                crc = size = 0
                for piece in packed.plain(file):
                    crc, size = isal_zlib.crc32(piece, crc), size + len(piece)
                    if size > packed.size:
                        break
                    if packed.is_deflated:
                        spill.append(piece)
                why = None if (crc, size) == (packed.crc, packed.size) else "it fails its checksum"
            except ValueError as error:
                why = str(error)
            if why:
                yield damage(
                    f"lies in an array that NumPy cannot load, and any row of it may be wrong: {why}"
                )
            else:
                yield spill if packed.is_deflated else file


def contents_of(file: storage.File) -> Contents:
    contents = Contents(NAME, file.path)
    is_promised = file.path.lower().endswith(".npz")
    try:
        with zipfile.ZipFile(file.stream()) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    except (zipfile.BadZipFile, ValueError, OSError, NotImplementedError, OverflowError) as error:
        if not is_promised or file.read(0, 4) != ZIP_SIGNATURE:
            raise NotThisFormatError from None
        message = f"is cut off, or its directory is damaged ({error}); download or copy it again"
        contents.findings.append(damage(message).about(None))
        return contents
    if not is_promised and not all(entry.filename.endswith(".npy") for entry in entries):
        raise NotThisFormatError
    # Where a name is there twice, NumPy reads the last.
    for name, entry in {entry.filename.removesuffix(".npy"): entry for entry in entries}.items():
        if entry.flag_bits & ENCRYPTED or entry.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            contents.findings.append(
                unreadable("is encrypted, or packed in a way that NumPy never writes").about(name)
            )
            continue
        try:
            contents.arrays.append(_array(file, name, entry))
        except ValueError as error:
            contents.findings.append(damage(f"has a damaged header: {error}").about(name))
    return contents


def _array(file: storage.File, name: str, entry: zipfile.ZipInfo) -> StoredArray:
    packed = _locate(file, entry)
    filters = ("deflate",) if packed.is_deflated else ()
    if entry.filename.endswith(".npy"):
        parsed = header.parse(packed.start(file, header.header_bytes(packed.start(file, 12))))
    else:
        # NumPy gives any other member as its bytes.
        parsed = header.Header((), np.dtype(f"V{min(packed.size, 2**31 - 1)}"), False, 0)
    values = Contiguous(
        file.path, parsed.size, parsed.shape, parsed.dtype.itemsize, packed.size - parsed.size, parsed.fortran
    )
    gaps: tuple[Gap, ...] = ()
    if parsed.data_bytes > values.room:
        gaps = (
            Gap.run(
                damage("lies in an array that is shorter than its header says"),
                0,
                prod(parsed.shape[:1]),
            ),
        )
    return parsed.array(name, Member(packed, values), gaps, filters)


def _locate(file: storage.File, entry: zipfile.ZipInfo) -> Packed:
    local = file.read(entry.header_offset, LOCAL_HEADER_BYTES) if entry.header_offset >= 0 else b""
    if not local.startswith(ZIP_SIGNATURE):
        raise ValueError("it is not where the directory says")
    name_bytes, extra_bytes = (int.from_bytes(local[at : at + 2], "little") for at in (26, 28))
    name = file.read(entry.header_offset + LOCAL_HEADER_BYTES, name_bytes)
    if entry.orig_filename not in (name.decode("utf-8", "replace"), name.decode("cp437")):
        raise ValueError("it has another name than in the directory")
    offset = entry.header_offset + LOCAL_HEADER_BYTES + name_bytes + extra_bytes
    is_deflated = entry.compress_type == zipfile.ZIP_DEFLATED
    if offset + entry.compress_size > file.size or entry.file_size > entry.compress_size * (
        MAX_RATIO if is_deflated else 1
    ):
        raise ValueError("it claims more bytes than the file holds")
    return Packed(file.path, offset, entry.compress_size, entry.file_size, is_deflated, entry.CRC)
