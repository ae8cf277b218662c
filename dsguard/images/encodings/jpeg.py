"""JPEG: the segments, the coded data, the metadata and any further pictures."""

import struct
from collections.abc import Iterable

from dsguard import text
from dsguard.images import directories, metadata
from dsguard.images.encodings import jpeg_scans
from dsguard.images.encodings.jpeg_layout import (
    APP0,
    APP1,
    APP2,
    APP13,
    APP14,
    EOI,
    FRAMES,
    JPEG_LS,
    PROGRESSIVE,
    SOI,
    SOS,
    Scan,
    Segment,
    segments,
)
from dsguard.images.terms import (
    UNDECODABLE,
    CutError,
    DamageError,
    Flaw,
    Header,
    Inspection,
    LimitError,
    limit_frames,
)

_MAX_SCANS = 500
_MAX_SEGMENTS = 100_000
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_PICTURE_LIST = 0xB002
# Pillow reads this many bytes of these segments without checking that they are there.
_LEAST_SIZES = {APP0: (b"JFIF", 7), APP2: (b"ICC_PROFILE\0", 14), APP14: (b"Adobe", 7)}


def header(data: bytes) -> Header:
    stops = (*FRAMES, SOS, EOI)
    frame = next((segment for segment in segments(data, scans=False) if segment.marker in stops), None)
    if not frame:
        raise CutError(len(data), "inside its header")
    if frame.marker not in FRAMES:
        raise DamageError("has no frame header")
    if len(frame.body) < 9 or len(frame.body) != 6 + 3 * frame.body[5]:
        raise DamageError("has an invalid frame header")
    bits, height, width, channels = struct.unpack_from(">BHHB", frame.body)
    sampled = all(1 <= each >> 4 <= 4 and 1 <= each & 15 <= 4 for each in frame.body[7::3])
    # JPEG-LS may give the size in another segment.
    if not sampled or not (width or frame.marker == JPEG_LS):
        raise DamageError("has an invalid frame header")
    traits = (
        FRAMES[frame.marker],
        f"{bits}-bit" if bits == 12 or (bits != 8 and FRAMES[frame.marker]) else "",
        "height given after the data" if not height and b"\xff\xdc\0\4" in data else "",
        f"{channels} components" if channels not in (1, 3, 4) else "",
        "over 65,500 pixels a side" if max(height, width) > 65_500 else "",
    )
    return Header(height, width, channels, bits, ", ".join(filter(None, traits)))


def inspect(data: bytes, header: Header) -> Inspection:
    picture = _inspect_picture(data, header)
    extras = inspect_extras(data)
    flaws = sorted(filter(None, (picture.flaw, extras.flaw)), key=lambda flaw: flaw.severity == "latent")
    return Inspection(picture.proven and extras.proven, flaws[0] if flaws else None)


def _inspect_picture(data: bytes, header: Header) -> Inspection:
    found = _limited(segments(data))
    frame = next(segment for segment in found if segment.marker in FRAMES)
    ended = found[-1].marker == EOI
    if not ended:
        # Zeros where a download stopped would decode as picture data.
        found[-1] = found[-1]._replace(tail=_without_zero_fill(found[-1].tail))
    if any(segment.marker == SOI for segment in found[1:]):
        raise DamageError("breaks off where another image starts")
    lacking = _lacking(frame, [Scan.of(segment.body) for segment in found if segment.marker == SOS])
    if lacking and not ended:
        raise CutError(len(data), "before its last scan")
    decoding = jpeg_scans.decode(frame, found)
    if not ended and (decoding.warning or header.variant):
        raise CutError(len(data), "inside the picture data")
    if decoding.warning:
        raise DamageError(f"has damaged picture data ({decoding.warning})")
    if lacking and frame.marker not in PROGRESSIVE:
        raise DamageError("has no data for one of its components")
    if not ended:
        return Inspection(flaw=Flaw("no-end-marker", "lacks its end marker (FF D9)", UNDECODABLE))
    strays = sum(len(segment.tail) for segment in found if segment.marker != SOS)
    if lacking and strays:
        raise DamageError(f"has {text.plural(strays, 'stray byte')} in place of a scan")
    flaw = _oddity(lacking, strays, decoding.padding)
    usual = all(segment.marker >= 0xC0 for segment in found)
    return Inspection(decoding.ordinary and usual and not header.variant and not strays, flaw)


def _limited(found: Iterable[Segment]) -> list[Segment]:
    listed, scans = [], 0
    for segment in found:
        listed.append(segment)
        scans += segment.marker == SOS
        if scans > _MAX_SCANS or len(listed) > _MAX_SEGMENTS:
            raise LimitError(f"has more than {_MAX_SCANS} scans or {_MAX_SEGMENTS:,} segments")
    return listed


def _without_zero_fill(tail: bytes) -> bytes:
    """A few zeros may be the last codes, so those stay."""
    kept = tail.rstrip(b"\0")
    return tail if len(tail) - len(kept) < 8 else kept + b"\0" * kept.endswith(b"\xff")


def _lacking(frame: Segment, scans: list[Scan]) -> bool:
    """Whether some component, or in a progressive image some coefficient's last bit, is in no scan."""
    if frame.marker not in PROGRESSIVE:
        return sum(len(scan.components) for scan in scans) < frame.body[5]
    coded = dict.fromkeys(frame.body[6::3], 0)
    for scan in scans:
        for component in coded.keys() & scan.components if not scan.low_bit else ():
            coded[component] |= (2 << scan.last) - (1 << scan.first)
    return any(spectrum != 2**64 - 1 for spectrum in coded.values())


def _oddity(lacking: bool, strays: int, padding: int) -> Flaw | None:
    if lacking:
        return Flaw("missing-scans", "ends before its last progressive scans, so it may have lost detail")
    if strays:
        return Flaw("stray-bytes", f"has {text.plural(strays, 'stray byte')} between its segments")
    if padding:
        return Flaw("stray-bytes", "has zeros after its last block", severity="latent")
    return None


def inspect_extras(data: bytes) -> Inspection:
    """Everything that the application segments hold or point to."""
    proven, exif, index, flaws = True, b"", None, []
    for marker, at, body, _ in _limited(segments(data, scans=False)):
        if marker == APP1 and body.startswith(metadata.EXIF_PREFIX):
            # A long block goes on in further segments.
            exif += body.removeprefix(metadata.EXIF_PREFIX) if exif else body
        elif marker == APP1 and body.startswith(_XMP_PREFIX):
            flaws.append(metadata.check_xmp(body[len(_XMP_PREFIX) :]))
        elif marker == APP2 and body.startswith(b"MPF\0"):
            index = body[4:], at + 8
        elif _trips_pillow(marker, body):
            proven = False
    if index:
        flaws.append(_check_further_pictures(data, *index))
    if exif:
        flaws.append(metadata.check_exif(exif))
    flaw = next(filter(None, flaws), None)
    return Inspection(proven and not flaw, flaw)


def _trips_pillow(marker: int, body: bytes) -> bool:
    prefix, least = _LEAST_SIZES.get(marker, (b"", 0))
    return (body.startswith(prefix) and len(body) < least) or (marker == APP13 and body[-6:-2] == b"8BIM")


def _check_further_pictures(data: bytes, index: bytes, base: int) -> Flaw | None:
    """Stereo pairs, previews and gain maps. Editors often drop them and keep the index."""
    try:
        entries = next(directories.chain(index)).raw(_PICTURE_LIST)
    except DamageError:
        return metadata.flaw("has an unreadable index of further pictures")
    order = "<" if index.startswith(b"II") else ">"
    pixels = 0
    for number in range(1, len(entries) // 16):
        # The index gives sizes too, but some writers get those wrong.
        picture = data[base + struct.unpack_from(f"{order}I", entries, 16 * number + 8)[0] :]
        if not picture.startswith(b"\xff\xd8\xff"):
            return metadata.flaw("lists a further picture that is not there")
        try:
            shape = header(picture)
            pixels += max(shape.height * shape.width, len(data))
            limit_frames(number, pixels)
            flaw = _inspect_picture(picture, shape).flaw
        except CutError:
            raise CutError(len(data), f"inside picture {number + 1}") from None
        except DamageError as damage:
            raise DamageError(f"holds a further picture that {damage}") from None
        if flaw and flaw.rule == UNDECODABLE:
            return metadata.flaw(f"holds a further picture that {flaw.message}")
    return None
