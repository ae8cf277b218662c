"""A record's frame: its length, a checksum of that, the payload, and a checksum of the payload."""

from struct import Struct

import google_crc32c
import numpy as np

HEADER = 12
OVERHEAD = 16

_HEADER = Struct("<QI")


def checksum(data: bytes | memoryview) -> int:
    """CRC-32C, rotated and offset as TensorFlow stores it."""
    crc: int = google_crc32c.value(data if isinstance(data, bytes) else np.frombuffer(data, np.uint8))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def length_in(header: bytes) -> int | None:
    """The payload's length, or None if this is no sound header."""
    if len(header) < HEADER:
        return None
    length, stated = _HEADER.unpack(header)
    return int(length) if checksum(header[:8]) == stated else None


def framed(payload: bytes | memoryview) -> tuple[bytes, bytes | memoryview, bytes]:
    length = len(payload).to_bytes(8, "little")
    return length + checksum(length).to_bytes(4, "little"), payload, checksum(payload).to_bytes(4, "little")
