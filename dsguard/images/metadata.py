"""EXIF and XMP faults that crash loaders. They are judged by their bytes, as each Pillow release differs."""

from dsguard.images.directories import RATIONALS, Directory, chain
from dsguard.images.terms import CutError, DamageError, Flaw

EXIF_PREFIX = b"Exif\0\0"
_SUBDIRECTORIES = (0x8769, 0x8825)
_ORIENTATION = 0x0112
_MAX_FRACTIONS = 100


def flaw(problem: str) -> Flaw:
    return Flaw("bad-metadata", f"{problem}; the pixels are whole, but loaders that read metadata can fail")


def check_exif(block: bytes) -> Flaw | None:
    # Some writers give the prefix twice.
    block = block.removeprefix(EXIF_PREFIX).removeprefix(EXIF_PREFIX)
    if not block:
        return flaw("has an empty EXIF block")
    try:
        main = next(chain(block))
        others = [Directory(block, at) for tag in _SUBDIRECTORIES if (at := main.number(tag))]
        if any(directory.extent() > len(block) for directory in (main, *others)):
            raise CutError(len(block))
        return _zero_denominator(main, others)
    except CutError:
        return flaw("has an EXIF block that points past its own end")
    except DamageError as error:
        return flaw(f"has an EXIF block that {error}")


def _zero_denominator(main: Directory, others: list[Directory]) -> Flaw | None:
    """Cameras write 0/0 for "unknown", so that passes.

    Loaders read the other directories only to write them again after turning a picture upright.
    """
    for directory in (main, *others) if main.number(_ORIENTATION) > 1 else (main,):
        fractions = [tag for tag, kind, _, _ in directory.entries.values() if kind in RATIONALS]
        for tag in fractions[:_MAX_FRACTIONS]:
            parts = directory.numbers(tag)[: 2 * _MAX_FRACTIONS]
            for above, below in zip(parts[::2], parts[1::2], strict=True):
                if above and not below:
                    return flaw(f"has the fraction {above}/0 in EXIF tag {tag:#06x}")
    return None


def check_xmp(packet: bytes) -> Flaw | None:
    if b"\0" in packet.strip(b"\0"):
        return flaw("has zero bytes inside its XMP metadata")
    try:
        packet.decode()
    except UnicodeDecodeError as error:
        return flaw(
            f"has XMP metadata that is not UTF-8 (byte {packet[error.start]:#04x} at {error.start:,})"
        )
    return None
