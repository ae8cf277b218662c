"""PBM, PGM, PPM, PAM and PFM: a text header, then samples."""

import re

from dsguard.images.terms import CutError, DamageError, Header, Inspection, require

_FIELD = re.compile(rb"(?:\s|#[^\r\n]*+)*+([^\s#]{1,20})(?=[\s#])")
_PAM_FIELDS = (b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL")
_AS_TEXT, _BITMAPS, _FLOATS, _COLOURED = b"123", b"14", b"fF", b"36F"
_MAX_FIELDS = 100


def header(data: bytes) -> Header:
    return _parse(data)[0]


def inspect(data: bytes, header: Header) -> Inspection:
    start = _parse(data)[1]
    samples = header.width * header.channels
    if data[1] in _AS_TEXT:
        # Each sample takes a digit at least. The readers count them exactly.
        require(data, start + header.height * samples)
    else:
        row = (samples + 7) // 8 if data[1] in _BITMAPS else samples * header.bits // 8
        require(data, start + header.height * row)
    return Inspection()


def _parse(data: bytes) -> tuple[Header, int]:
    """The header, and where the samples start."""
    kind, is_pam = data[1], data.startswith(b"P7")
    wanted = _MAX_FIELDS if is_pam else 2 if kind in _BITMAPS else 3
    fields: list[bytes] = []
    at = 2
    while len(fields) < wanted and fields[-1:] != [b"ENDHDR"]:
        field = _FIELD.match(data, at)
        if not field:
            raise CutError(len(data), "inside its header")
        fields.append(field[1])
        at = field.end()
    try:
        if is_pam:
            width, height, channels, top = (int(fields[fields.index(name) + 1]) for name in _PAM_FIELDS)
        else:
            width, height, channels = int(fields[0]), int(fields[1]), 3 if kind in _COLOURED else 1
            top = 1 if kind in _BITMAPS + _FLOATS else int(fields[2])
    except ValueError, IndexError:
        raise DamageError("has an invalid header") from None
    if min(width, height, channels, top) <= 0 or top > 65_535:
        raise DamageError("has an invalid header")
    bits = 1 if kind in _BITMAPS else 32 if kind in _FLOATS else 8 if top < 256 else 16
    return Header(height, width, channels, bits, "PAM" if is_pam else ""), at + 1
