"""Walk the scans of progressive JPEGs.

A refining scan has a bit for each coefficient that is already not zero, so blocks keep a mask of those.
"""

import numpy as np

from dsguard.images.kernel import markers
from dsguard.images.kernel.bits import end_interval, load_interval, peek
from dsguard.images.kernel.native import compiled, count_ones, entry, inlined, top_bits, wide
from dsguard.images.kernel.records import MAX_COMPONENTS, PROGRESSIVE, SOUND, Record
from dsguard.images.kernel.tables import MAX_DC_SIZE, SIZE, WINDOW, ZERO_RUN, decode, fill_symbols
from dsguard.model.columns import Array, Bytes, Indices

WORK = np.dtype(
    [
        ("symbols", np.uint16, (MAX_COMPONENTS, SIZE)),
        # For each coefficient, the lowest bit that the scans so far have given.
        ("low_bits", np.int64, (MAX_COMPONENTS, 64)),
    ]
)
_UNSEEN = 99
_SHORT_RUN = 4
_FAILED = 1 << 60
_MAX_LOW_BIT = 13
# libjpeg keeps coefficients in 16 bits, and fails if the DC values' running sum overflows 32.
_MAX_COEFFICIENT_BITS, _MAX_DC_SUM = 14, 2**31 - 1


@entry
def walk(
    data: Bytes,
    starts: Indices,
    sizes: Indices,
    results: Array,
    lanes: Array,
    works: Array,
    masks: Array,
    scratch: Bytes,
) -> None:
    for row in range(len(starts)):
        if results[row].outcome == PROGRESSIVE:
            markers.begin(lanes[0], starts[row], sizes[row])
            if _walk_image(data, lanes[0], works[0], masks, scratch):
                results[row].outcome = SOUND


@compiled
def _walk_image(data: Bytes, image: Record, work: Record, masks: Array, scratch: Bytes) -> bool:
    for component in range(MAX_COMPONENTS):
        for coefficient in range(64):
            work.low_bits[component, coefficient] = _UNSEEN
    place = markers.advance(data, image)
    while place == markers.AT_SCAN:
        if image.scans == 1:
            blocks = -(-image.height // 8) * -(-image.width // 8)
            if blocks > masks.shape[1]:
                return False
            for component in range(image.components):
                for block in range(blocks):
                    masks[component, block] = 0
        if not _follows_on(image, work) or not _walk_scan(data, image, work, masks[image.member[0]], scratch):
            return False
        place = markers.advance(data, image)
    unfinished = 0
    for component in range(image.components):
        for coefficient in range(64):
            unfinished |= work.low_bits[component, coefficient]
    return place == markers.AT_END and not unfinished


@compiled
def _follows_on(image: Record, work: Record) -> bool:
    """Whether this scan gives the next bits of its coefficients, which it then notes."""
    band_is_valid = image.first <= image.last < 64 and image.members == 1 if image.first else not image.last
    if not band_is_valid or image.low_bit > _MAX_LOW_BIT or image.high_bit not in (0, image.low_bit + 1):
        return False
    for member in range(image.members):
        low_bits = work.low_bits[image.member[member]]
        if image.first and low_bits[0] == _UNSEEN:
            return False
        for coefficient in range(image.first, image.last + 1):
            if low_bits[coefficient] != (image.high_bit or _UNSEEN):
                return False
            low_bits[coefficient] = image.low_bit
    return True


@compiled
def _walk_scan(data: Bytes, image: Record, work: Record, masks: Array, scratch: Bytes) -> bool:
    for member in range(image.members if image.first or not image.high_bit else 0):
        table = image.ac[member] if image.first else image.dc[member]
        if not table:
            return False
        fill_symbols(data, table, work.symbols[member])
    done = 0
    while image.units:
        if not load_interval(data, image, scratch):
            return False
        if not image.first:
            image.bit = image.bit + image.left if image.high_bit else _start_dc(data, image, work, scratch)
        elif image.high_bit:
            image.bit = _refine_ac(data, image, work.symbols[0], masks[done : done + image.left], scratch)
        else:
            image.bit = _start_ac(data, image, work.symbols[0], masks[done : done + image.left], scratch)
        if not end_interval(data, image):
            return False
        done += image.left
    return True


@inlined
def _code(data: Bytes, table: int, symbols: Array, bits: int) -> tuple[int, int]:
    """The next symbol and its code's length. A bad code is so long that it ends the walk."""
    code = wide(symbols[np.uint64(top_bits(bits, WINDOW))])
    if code:
        return code >> 8, code & 0xFF
    code = decode(data, table, bits)
    return code >> 8, code & 0xFF or _FAILED


@inlined
def _empty_blocks(bits: int, length: int, size: int) -> int:
    """The length of the run of finished blocks that an end-of-band code starts."""
    return (1 << size) + (top_bits(bits << (length & 63), size) if size else 0)


@compiled
def _start_dc(data: Bytes, image: Record, work: Record, scratch: Bytes) -> int:
    """This and the next two functions return the bit at which the interval's blocks end."""
    bit, total = image.bit, 0
    for _ in range(image.left // image.unit_blocks):
        for member in range(image.members):
            for _ in range(image.blocks[member]):
                size, length = _code(data, image.dc[member], work.symbols[member], peek(scratch, bit))
                bit, total = bit + length + size, total + (1 << size)
                if bit > image.stop or size > MAX_DC_SIZE:
                    return _FAILED
    return int(bit) if total <= _MAX_DC_SUM else _FAILED


@compiled
def _start_ac(data: Bytes, image: Record, symbols: Array, masks: Array, scratch: Bytes) -> int:
    bit, block, last, largest = image.bit, 0, image.last, _MAX_COEFFICIENT_BITS - image.low_bit
    while block < len(masks):
        at, mask, finished = image.first, 0, 1
        while at <= last:
            bits = peek(scratch, bit)
            symbol, length = _code(data, image.ac[0], symbols, bits)
            zeros, size = symbol >> 4, symbol & 15
            bit += length + size
            if bit > image.stop or size > largest:
                return _FAILED
            if not size and symbol != ZERO_RUN:
                bit, finished = bit + zeros, _empty_blocks(bits, length, zeros)
                break
            at += zeros + 1
            mask |= (size != 0) << (at - 1 & 63)
        if at > last + 1:
            return _FAILED
        masks[block] |= mask
        block += finished
    return int(bit) if block == len(masks) else _FAILED


@compiled
def _refine_ac(data: Bytes, image: Record, symbols: Array, masks: Array, scratch: Bytes) -> int:
    band = (2 << image.last) - (1 << image.first)
    bit, finished = image.bit, 0
    for block in range(len(masks)):
        # The coefficients of this block that are yet to be passed.
        known, zero = band & masks[block], band & ~masks[block]
        while not finished and known | zero:
            if bit > image.stop:
                return _FAILED
            bits = peek(scratch, bit)
            symbol, length = _code(data, image.ac[0], symbols, bits)
            zeros, size = symbol >> 4, symbol & 15
            if not size and symbol != ZERO_RUN:
                bit, finished = bit + length + zeros, _empty_blocks(bits, length, zeros)
                break
            # Most runs are short, and this way they take no branch.
            for skipped in range(_SHORT_RUN):
                zero &= zero - (skipped < zeros)
            for _ in range(_SHORT_RUN, zeros):
                zero &= zero - 1
            if size > 1 or not zero:
                return _FAILED
            new = zero & -zero
            bit += length + size + count_ones(known & new - 1)
            known, zero = known & -new, zero ^ new
            masks[block] |= new * size
        if finished:
            bit, finished = bit + count_ones(known), finished - 1
    return int(bit) if not finished else _FAILED
