"""TIFF: directories whose values, strips and tiles must all lie inside the file."""

import operator

from dsguard.images.directories import Directory, chain
from dsguard.images.terms import DamageError, Header, Inspection, limit_frames, require

_WIDTH, _HEIGHT, _BITS, _COMPRESSION = 256, 257, 258, 259
_PHOTOMETRIC, _SAMPLES, _SAMPLE_FORMAT = 262, 277, 339
# Tags that give the offsets of picture data, with those that give the sizes.
_PIECES = {273: 279, 324: 325}
# Tags that point to further directories: reduced images, EXIF and GPS.
_CHILDREN = (330, 34665, 34853)
_PALETTE = 3
_USUAL_COMPRESSIONS = (1, 2, 3, 4, 5, 7, 8, 32773, 32946)
# Reading one tagged value takes about as long as decoding this many pixels.
_PIXELS_A_VALUE = 25


def header(data: bytes) -> Header:
    page = next(chain(data))
    height, width = page.number(_HEIGHT), page.number(_WIDTH)
    if not height or not width:
        raise DamageError("does not give its size")
    channels, bits = page.number(_SAMPLES, 1), page.number(_BITS, 1)
    compression = page.number(_COMPRESSION, 1)
    variant = ""
    if compression not in _USUAL_COMPRESSIONS:
        variant = f"compression {compression}"
    elif channels not in (1, 3, 4) or bits not in (1, 4, 8, 16) or page.number(_SAMPLE_FORMAT, 1) != 1:
        variant = f"{channels} x {bits}-bit samples"
    if page.number(_PHOTOMETRIC) == _PALETTE:
        channels, bits = 3, 8
    return Header(height, width, channels, bits, variant)


def inspect(data: bytes, header: Header) -> Inspection:
    values = 0
    for number, page in enumerate(chain(data)):
        # Pages can share one long list, so the file's size does not bound the work.
        limit_frames(number, values * _PIXELS_A_VALUE)
        children = [at for tag in _CHILDREN for at in page.numbers(tag)[:16] if at]
        for directory in (page, *(Directory(data, at) for at in children)):
            values += len(directory.entries)
            require(data, directory.extent())
            for offsets, sizes in _PIECES.items():
                ends = list(
                    map(operator.add, directory.numbers(offsets), directory.numbers(sizes), strict=False)
                )
                require(data, max(ends, default=0))
                values += len(ends)
    return Inspection()
