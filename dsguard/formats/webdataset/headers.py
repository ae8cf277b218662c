"""The 512-byte header of a tar member, in its V7, POSIX and GNU forms."""

from zlib import adler32

BLOCK = 512
MAGIC_AT = 257
END = bytes(2 * BLOCK)
# tar writes whole records of this size, unless it is told otherwise.
RECORD = 20 * BLOCK

_ADLER_BASE = 65521
_POSIX = b"ustar\x0000"
_MAX_OCTAL = 8**11
# All that follows the name in the headers that we write, but for the size and the checksum.
_OWNER = b"0000644\0" + b"0000000\0" * 2
_TIME = b"00000000000\0"
_BLANK = b" " * 8
_BLANK_SUM = sum(_BLANK)
_PAX_WANTED = (b"path", b"size", b"GNU.sparse.")


def size_in(header: bytes) -> int | None:
    """The size that a header gives, or None if this is no sound header."""
    checksum = header[148:156]
    try:
        stated = int(checksum.rstrip(b"\0 "), 8)
        if header[124] == 0x80:
            size = int.from_bytes(header[125:136])
        else:
            size = int(header[124:136].rstrip(b"\0 ") or b"0", 8)
    except ValueError:
        return None
    # The low half of Adler-32 is one more than the sum of the bytes, and much quicker to get.
    excess = (adler32(header) & 0xFFFF) - (adler32(checksum) & 0xFFFF) + _BLANK_SUM - stated
    if excess % _ADLER_BASE and (excess - 256 * sum(byte > 127 for byte in header)) % _ADLER_BASE:
        # The second sum is that of old tars, which took the bytes as signed.
        return None
    return size if size >= 0 and len(header) == BLOCK else None


def name_in(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[MAGIC_AT : MAGIC_AT + 6] == _POSIX[:6]:
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def pax_values(data: bytes) -> dict[bytes, bytes]:
    """Names and sizes from an extended header's "LENGTH key=value" lines. Raises ValueError if garbled."""
    values = {}
    at = 0
    while at < len(data) and data[at]:
        space = data.index(b" ", at)
        end = at + int(data[at:space])
        if end <= space or data[end - 1 : end] != b"\n":
            raise ValueError("a line is not as long as it says")
        key, value = data[space + 1 : end - 1].split(b"=", 1)
        if key == b"size" and int(value) < 0:
            raise ValueError("a size is negative")
        if key.startswith(_PAX_WANTED):
            values[key] = value
        at = end
    return values


def padding(size: int) -> bytes:
    return END[: -size % BLOCK]


def heading(name: bytes, size: int) -> bytes:
    """All that goes before a file's data. It depends on nothing else, so shards are reproducible."""
    if len(name) <= 100:
        return _header(name, size, b"0")
    return (
        _header(b"././@LongLink", len(name) + 1, b"L")
        + name
        + b"\0"
        + padding(len(name) + 1)
        + heading(name[:100], size)
    )


def _header(name: bytes, size: int, kind: bytes) -> bytes:
    assert size < _MAX_OCTAL
    front = b"%b%b%011o\0%b" % (name.ljust(100, b"\0"), _OWNER, size, _TIME)
    back = (kind.ljust(101, b"\0") + _POSIX).ljust(BLOCK - 156, b"\0")
    return b"%b%06o\0 %b" % (front, (adler32(front + _BLANK + back) & 0xFFFF) - 1, back)
