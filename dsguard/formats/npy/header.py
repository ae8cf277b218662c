"""The header of a .npy file: a Python literal with the type, the order and the shape."""

import io
import tokenize
import warnings
from dataclasses import dataclass
from math import prod

import numpy as np

from dsguard.formats.arrays.model import DType, Gap, Shape, Source, StoredArray, unreadable
from dsguard.formats.npy import SIGNATURE

MAX_HEADER_BYTES = 1 << 18
MAX_BYTES = 1 << 62

PICKLED = unreadable("holds pickled Python objects, which dsguard never loads; save plain arrays instead")


@dataclass(frozen=True)
class Header:
    shape: Shape
    dtype: DType
    fortran: bool
    # Where the values start.
    size: int

    @property
    def data_bytes(self) -> int:
        return 0 if self.dtype.hasobject else prod(self.shape) * self.dtype.itemsize

    def array(
        self, name: str, source: Source | None, gaps: tuple[Gap, ...], filters: tuple[str, ...] = ()
    ) -> StoredArray:
        if self.dtype.hasobject or not self.dtype.itemsize:
            fault = PICKLED if self.dtype.hasobject else unreadable("has elements of no size")
            gaps = (Gap.run(fault, 0, rows),) if (rows := prod(self.shape[:1])) else ()
            return StoredArray(name, self.shape, np.dtype(np.uint8), "object", None, gaps)
        kind = "compound" if self.dtype.names else _KINDS.get(self.dtype.kind, self.dtype.name)
        return StoredArray(name, self.shape, self.dtype, kind, source, gaps, filters=filters)


_KINDS = {"S": "string", "U": "string", "V": "opaque"}


def header_bytes(start: bytes) -> int:
    """The size of a header, from its first twelve bytes. Raises ValueError if there is none."""
    if not start.startswith(SIGNATURE) or len(start) < 12:
        raise ValueError("it does not start as a .npy file does")
    if start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise ValueError(f"it claims the unknown version {start[6]}.{start[7]}")
    size = _prefix(start) + int.from_bytes(start[8 : _prefix(start)], "little")
    if size > MAX_HEADER_BYTES:
        raise ValueError(f"it claims to be {size:,} bytes long")
    return size


def _prefix(start: bytes) -> int:
    return 10 if start[6] == 1 else 12


def parse(start: bytes) -> Header:
    """From bytes that begin with the header. Raises ValueError."""
    size = header_bytes(start)
    if len(start) < size:
        raise ValueError("it is cut off")
    literal = start[_prefix(start) : size]
    if start[6] == 3:
        # NumPy's public parser takes only Latin-1, in which other letters can stand as escapes.
        literal = literal.decode().encode("ascii", "backslashreplace")
    framed = io.BytesIO(len(literal).to_bytes(4, "little") + literal)
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(framed, 10 * MAX_HEADER_BYTES)
    except ValueError, TypeError, SyntaxError, IndexError, RecursionError, MemoryError, tokenize.TokenError:
        raise ValueError("NumPy cannot parse it") from None
    shape, dtype = (*map(int, shape), *dtype.shape), dtype.base
    if (
        min(shape, default=0) < 0
        or len(shape) > 32
        or prod(filter(None, shape)) * max(dtype.itemsize, 1) >= MAX_BYTES
    ):
        raise ValueError(f"it claims the impossible shape {shape}")
    return Header(shape, dtype, fortran and sum(side > 1 for side in shape) > 1, size)


def written(shape: Shape, dtype: DType) -> bytes:
    """The header that NumPy writes for such an array, in the oldest version that holds it."""
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    literal = ascii(fields).encode()
    width = 2 if len(literal) < (1 << 16) - 64 else 4
    literal += b" " * (-(len(literal) + 9 + width) % 64) + b"\n"
    return SIGNATURE + bytes([width // 2, 0]) + len(literal).to_bytes(width, "little") + literal
