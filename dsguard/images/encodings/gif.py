"""GIF: a chain of blocks that must reach the trailer."""

from collections.abc import Iterator

from dsguard.images.terms import UNDECODABLE, CutError, DamageError, Flaw, Header, Inspection, take

_EXTENSION, _PICTURE, _TRAILER = b"!,;"
_CONTROL, _LOOP = b"!\xf9\x04", b"!\xff\x0bNETSCAPE"


def header(data: bytes) -> Header:
    width, height = take("<HH", data, 6)
    transparent = False
    for at in _blocks(data):
        if data.startswith(_CONTROL, at):
            transparent = bool(take("B", data, at + 3)[0] & 1)
        elif data[at] == _PICTURE:
            # Readers widen the screen to hold the first frame.
            left, top, across, down = take("<4H", data, at + 1)
            return Header(max(height, top + down), max(width, left + across), 3 + transparent, 8)
        elif data[at] == _TRAILER:
            raise DamageError("holds no picture")
    raise CutError(len(data), "before its first frame")


def inspect(data: bytes, header: Header) -> Inspection:
    frames, animated, last = 0, False, 0
    for at in _blocks(data):
        last = data[at]
        frames += last == _PICTURE
        animated = animated or frames > 1 or data.startswith(_LOOP, at)
    if last == _TRAILER:
        return Inspection()
    if animated or last != _PICTURE:
        raise CutError(len(data), f"after frame {frames:,}")
    return Inspection(flaw=Flaw("no-trailer", "lacks its trailer, so frames may be missing", UNDECODABLE))


def _blocks(data: bytes) -> Iterator[int]:
    """Where each block starts."""
    at = 13 + _palette_size(take("B", data, 10)[0])
    while at < len(data):
        kind = data[at]
        if not kind:  # Some writers end a block twice.
            at += 1
            continue
        if kind not in (_EXTENSION, _PICTURE, _TRAILER):
            raise DamageError(f"has no block at byte {at:,}, where one should start")
        yield at
        if kind == _TRAILER:
            return
        at += 2 if kind == _EXTENSION else 11 + _palette_size(take("B", data, at + 9)[0])
        while at < len(data) and data[at]:
            at += 1 + data[at]
        if at >= len(data):
            raise CutError(len(data), "inside a block")
        at += 1


def _palette_size(flags: int) -> int:
    return 3 * (2 << (flags & 7)) if flags & 0x80 else 0
