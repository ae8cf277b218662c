"""What the module of each encoding tells the checker."""

import struct
from typing import Any, NamedTuple

from dsguard import text
from dsguard.model.finding import Severity

UNDECODABLE, DAMAGED, OVERSIZED = "image-undecodable", "image-damaged", "image-oversized"

# Animations and multi-page files are checked up to these limits.
MAX_FRAMES = 10_000
MAX_PIXELS_IN_FRAMES = 500_000_000


class Header(NamedTuple):
    """`variant` names a valid kind of image that readers often lack, such as "12-bit"."""

    height: int = 0
    width: int = 0
    channels: int = 0
    bits: int = 0
    variant: str = ""


class Flaw(NamedTuple):
    """Something wrong that leaves the pixels whole."""

    cause: str
    message: str
    rule: str = DAMAGED
    severity: Severity = "warning"


class Inspection(NamedTuple):
    """No damage was found. `proven` says that Pillow and OpenCV are sure to decode the image."""

    proven: bool = False
    flaw: Flaw | None = None


class DamageError(Exception):
    """The image's own bytes show that it is damaged."""

    def __init__(self, message: str, cause: str = "bad-data") -> None:
        super().__init__(message)
        self.cause = cause


class CutError(DamageError):
    def __init__(self, size: int, where: str = "", *, needed: int = 0) -> None:
        detail = f"; it should have at least {needed:,}" if needed > size else ""
        super().__init__(
            f"is cut off after {text.plural(size, 'byte')}{where and ', '}{where}{detail}", "cut"
        )


class LimitError(Exception):
    """Checking the image would take too much."""


def take(layout: str, data: bytes, at: int) -> tuple[Any, ...]:
    """Unpack fields that the format says are there."""
    try:
        return struct.unpack_from(layout, data, at)
    except struct.error, OverflowError:
        raise CutError(len(data)) from None


def require(data: bytes, end: int) -> None:
    if end > len(data):
        raise CutError(len(data), needed=end)


def limit_frames(frames: int, pixels: int) -> None:
    """Stop before a further frame, given how much has been checked."""
    if frames >= MAX_FRAMES or pixels > MAX_PIXELS_IN_FRAMES:
        raise LimitError(f"is too long: only its first {text.plural(frames, 'frame')} could be checked")
