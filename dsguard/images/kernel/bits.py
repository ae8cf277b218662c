"""A scan's coded data as plain bits, one restart interval at a time."""

from dsguard.images.encodings.jpeg_scans import WIDE_BAND, ZERO_RUN
from dsguard.images.kernel.markers import read_marker
from dsguard.images.kernel.native import VECTOR, big_endian, compiled, copy_vector, count_ones, inlined
from dsguard.images.kernel.records import Record
from dsguard.model.columns import Bytes

# A walk may read this far past its data before it next looks whether it should stop.
SLACK = 64

_FIRST_RESTART = 0xD0


@inlined
def peek(scratch: Bytes, bit: int) -> int:
    """The next 57 bits or more, at the top of a word."""
    return big_endian(scratch, bit >> 3) << (bit & 7)


@compiled
def load_interval(data: Bytes, image: Record, scratch: Bytes) -> bool:
    """Copy the data up to the next marker to the scratch space, without the zero after each 0xFF.

    Return whether it is fit to be walked.
    """
    at, end, place = image.at, image.end, image.base
    while at + 1 < end:
        if at + VECTOR < end:
            found = copy_vector(data, at, scratch, place)
            if not found:
                at, place = at + VECTOR, place + VECTOR
                continue
            plain = count_ones(~found & (found - 1))
            at, place = at + plain, place + plain
        scratch[place] = data[at]
        if data[at] == 0xFF:
            if data[at + 1]:
                break
            at += 1
        at, place = at + 1, place + 1
    units = min(image.units, image.interval or image.units)
    image.at, image.bit, image.stop = at, 8 * image.base, 8 * place
    image.units -= units
    image.left = units * image.unit_blocks
    return not _may_be_zeroed(data, image, scratch)


@compiled
def _may_be_zeroed(data: Bytes, image: Record, scratch: Bytes) -> bool:
    """Whether the loaded interval could hold a run of zeros that counts as damage."""
    if image.last - image.first < WIDE_BAND:
        return False
    blank = True
    for member in range(image.members):
        blank &= data[image.ac[member] + 16] & 15 == 0
    for at in range(image.base, 0 if blank else image.stop // 8 - ZERO_RUN // 3, ZERO_RUN // 2):
        if not big_endian(scratch, at) | big_endian(scratch, at + ZERO_RUN // 4):
            return True
    return False


@compiled
def end_interval(data: Bytes, image: Record) -> bool:
    """Whether the codes ended in the last byte, and the right restart marker follows if one is due."""
    if not 0 <= image.stop - image.bit < 8:
        return False
    image.restarts += 1
    return not image.units or bool(read_marker(data, image) == _FIRST_RESTART + (image.restarts - 1) % 8)
