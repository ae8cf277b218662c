"""The verdict on one image: first what its own bytes show, then what Pillow and OpenCV make of it."""

import re
from collections.abc import Callable

from dsguard import sniff, text
from dsguard.images import readers
from dsguard.images.encodings import header_of, inspect
from dsguard.images.readers import Attempt, TooManyPixelsError
from dsguard.images.terms import (
    DAMAGED,
    OVERSIZED,
    UNDECODABLE,
    CutError,
    DamageError,
    Flaw,
    Header,
    Inspection,
    LimitError,
)
from dsguard.model.finding import UNCHECKED, Finding

_WITHOUT_DECODER = ("HEIF", "JPEG XL")
# For these, `inspect` goes through the pixel data too.
_CHECKED_IN_FULL = ("JPEG", "PNG")
_LARGE = 30_000_000
_MAX_MEMORY = 1_500_000_000
# These decoders hold several copies of an image.
_BYTES_A_PIXEL = {"WebP": 16, "AVIF": 12, "GIF": 12, "JPEG 2000": 20}
# What a reader's library prints only of invalid data, though the other reader may decode it all the same.
_COMPLAINTS = {
    "TIFF": "Corrupt JPEG data",
    # libaom checks that a tile's codes end with its bytes, as AV1 requires. Pillow's dav1d lets most pass.
    "AVIF": "Failed to decode tile data|Invalid length in read_golomb",
}


def judge(data: bytes, encoding: int, max_pixels: int, *, quick: bool) -> tuple[Header, Finding | None]:
    name = sniff.ENCODINGS[encoding]
    if not name:
        return _judge_unknown(data, max_pixels, quick=quick)
    try:
        header = header_of(data, name)
    except DamageError as damage:
        return Header(), None if quick and damage.cause == "cut" else _damaged(name, damage, UNDECODABLE)
    if header.height * header.width > max_pixels:
        return header, _oversized(header, max_pixels)
    if quick:
        return header, None
    return header, judge_body(data, name, header, max_pixels, lambda: inspect(data, name, header))


def judge_body(
    data: bytes, name: str, header: Header, max_pixels: int, inspector: Callable[[], Inspection]
) -> Finding | None:
    try:
        try:
            inspection = inspector()
        except DamageError as damage:
            return _weigh_damage(data, name, header, damage, max_pixels)
        if name in _WITHOUT_DECODER:
            message = f"{name} image was not decoded: neither Pillow nor OpenCV has a decoder for it"
            return Finding(UNCHECKED, "warning", message, cause="unsupported")
        if inspection.proven:
            return _flawed(name, inspection.flaw)
        return _ask_readers(data, name, header, inspection.flaw, max_pixels)
    except TooManyPixelsError:
        message = f"{name} image has a frame of more than {max_pixels:,} pixels"
        return Finding(OVERSIZED, "error", message, cause="too-many-pixels")
    except LimitError as limit:
        return Finding(UNCHECKED, "warning", f"{name} image {limit}", cause="over-limit")
    except MemoryError:
        return Finding(UNCHECKED, "warning", f"{name} image did not fit in memory", cause="no-memory")


def _judge_unknown(data: bytes, max_pixels: int, *, quick: bool) -> tuple[Header, Finding | None]:
    header = None if sniff.is_placeholder(data) else readers.identify(data, max_pixels)
    if header and quick:
        return header, None
    if header:
        finding = judge_body(data, header.variant, header, max_pixels, Inspection)
        if not finding or finding.severity != "error":
            return header, finding
    message = f"cannot be read as an image: it {sniff.describe(data, len(data))}"
    return Header(), Finding(UNDECODABLE, "error", message, cause="not-an-image")


def _oversized(header: Header, max_pixels: int) -> Finding:
    pixels = header.height * header.width
    message = (
        f"has {pixels:,} pixels ({header.width:,} wide, {header.height:,} high), over the limit of "
        f"{max_pixels:,}; as RGB it takes {text.size(3 * pixels)} in each worker that loads it"
    )
    return Finding(OVERSIZED, "error", message, cause="too-many-pixels")


def _weigh_damage(data: bytes, name: str, header: Header, damage: DamageError, max_pixels: int) -> Finding:
    """The readers only tell which rule fits, and that is not worth decoding a large image for."""
    if isinstance(damage, CutError) or name in _WITHOUT_DECODER:
        return _damaged(name, damage, UNDECODABLE)
    if header.height * header.width > _LARGE:
        return _damaged(name, damage, DAMAGED if name == "JPEG" else UNDECODABLE)
    try:
        pillow, opencv = _try_both(data, name, header, max_pixels)
    except LimitError, MemoryError:
        return _damaged(name, damage, DAMAGED)
    rule = UNDECODABLE if pillow.refusal or opencv.refusal else DAMAGED
    return _damaged(name, damage, rule, f"; {_outcome(pillow, opencv)}")


def _damaged(name: str, damage: DamageError, rule: str, outcome: str = "") -> Finding:
    return Finding(rule, "error", f"{name} image {damage}{outcome}", cause=damage.cause)


def _flawed(name: str, flaw: Flaw | None, outcome: str = "") -> Finding | None:
    return flaw and Finding(
        flaw.rule, flaw.severity, f"{name} image {flaw.message}{outcome}", cause=flaw.cause
    )


def _ask_readers(
    data: bytes, name: str, header: Header, flaw: Flaw | None, max_pixels: int
) -> Finding | None:
    pillow, opencv = _try_both(data, name, header, max_pixels)
    outcome = f"; {_outcome(pillow, opencv)}"
    if name in _COMPLAINTS and (complaint := re.search(_COMPLAINTS[name], pillow.printed + opencv.printed)):
        rule = UNDECODABLE if pillow.refusal or opencv.refusal else DAMAGED
        return _damaged(name, DamageError(f"has damaged picture data ({complaint[0]})"), rule, outcome)
    if not pillow.refusal and not opencv.refusal:
        return _flawed(name, flaw, outcome)
    neither = pillow.refusal and opencv.refusal
    # OpenCV reads only the first frame, and fills in what it cannot decode of a TIFF.
    broken = pillow.broken and name not in _CHECKED_IN_FULL
    if neither and header.variant and not broken:
        cause, problem = "unsupported", f"is of a valid but unsupported kind ({header.variant})"
    elif flaw and (flaw.rule == UNDECODABLE or not (neither or broken or flaw.severity == "latent")):
        cause, problem = flaw.cause, flaw.message
    elif neither or broken:
        return _damaged(name, DamageError("has invalid data"), UNDECODABLE, outcome)
    else:
        cause, problem = "pillow-refuses" if pillow.refusal else "opencv-refuses", "shows no damage"
    return Finding(
        UNDECODABLE, "error" if neither else "warning", f"{name} image {problem}{outcome}", cause=cause
    )


def _try_both(data: bytes, name: str, header: Header, max_pixels: int) -> tuple[Attempt, Attempt]:
    needed = header.height * header.width * _BYTES_A_PIXEL.get(name, 4 + header.channels * header.bits // 8)
    if needed > _MAX_MEMORY and name not in _CHECKED_IN_FULL:
        raise LimitError(f"was not decoded, as that would take about {text.size(needed)} of memory")
    return readers.try_pillow(data, max_pixels), readers.try_opencv(data)


def _outcome(pillow: Attempt, opencv: Attempt) -> str:
    if pillow.refusal and opencv.refusal:
        return f"neither Pillow ({pillow.refusal}) nor OpenCV decodes it"
    if pillow.refusal:
        return f"Pillow fails on it ({pillow.refusal}), though OpenCV decodes it"
    if opencv.refusal:
        return "OpenCV fails on it, though Pillow decodes it"
    return "Pillow and OpenCV still decode it"
