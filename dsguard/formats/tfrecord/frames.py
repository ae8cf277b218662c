"""A record's frame: its length, a checksum of that, the payload, and a checksum of the payload."""

from struct import Struct
from typing import Any

import google_crc32c
import numpy as np

from dsguard.model.columns import Array, Blobs, Indices, as_blobs, everywhere, row_bytes
from dsguard.payloads import wire

HEADER = 12
OVERHEAD = 16

_HEADER = Struct("<QI")


def checksum(data: bytes | memoryview) -> int:
    crc = google_crc32c.value(data if isinstance(data, bytes) else np.frombuffer(data, np.uint8))
    return int(_masked(crc))


def _masked(crc: Any) -> Any:
    """CRC-32C, rotated and offset as TensorFlow stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checksums(values: Blobs) -> Array:
    # The library takes arrays, but no memoryview.
    slices = map(slice, values.starts.tolist(), (values.starts + values.sizes).tolist(), strict=True)
    crcs = np.fromiter(map(google_crc32c.value, map(values.buffer.__getitem__, slices)), "<u4", len(values))
    return np.asarray(_masked(crcs), "<u4")


def _headers(sizes: Indices) -> Array:
    distinct, kinds = np.unique(sizes.astype("<u8"), return_inverse=True)
    lines = np.hstack([row_bytes(distinct), row_bytes(_checksums(as_blobs(distinct)))])
    return lines.take(kinds, axis=0)


def length_in(header: bytes) -> int | None:
    """The payload's length, or None if this is no sound header."""
    if len(header) < HEADER:
        return None
    length, stated = _HEADER.unpack(header)
    return int(length) if checksum(header[:8]) == stated else None


def framed(payloads: Blobs) -> Blobs:
    return wire.joined(as_blobs(_headers(payloads.sizes)), payloads, as_blobs(_checksums(payloads)))


def payloads_in(frames: Blobs, *, quick: bool) -> Blobs | None:
    """None unless every value is exactly one sound frame. `quick` leaves out the payloads' checksums."""
    payloads = Blobs(frames.buffer, frames.starts + HEADER, frames.sizes - OVERHEAD)
    if payloads.sizes.min() < 0 or (wire.leading(frames, HEADER) != _headers(payloads.sizes)).any():
        return None
    stated = everywhere(frames.buffer, "<u4")[payloads.starts + payloads.sizes]
    return payloads if quick or np.array_equal(stated, _checksums(payloads)) else None
