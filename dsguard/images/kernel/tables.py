"""Look-up tables for Huffman codes. A `table` is the offset of its 16 counts, which its symbols follow.

A step is what one look-up in a sequential scan skips: the bits in its low 6 bits, then whether it starts
a block, then the coefficients, with 64 more if it ends the block. Steps add up. A step of 0 stalls the
walk, at a code that is invalid or very unusual.

Long codes all begin with ones. For those, one step skips the ones, and the next uses a table of their own.
"""

import numpy as np

from dsguard.images.kernel.native import compiled, flag, inlined, top_bits, wide
from dsguard.model.columns import Array, Bytes

WINDOW = 11
SIZE = 1 << WINDOW

BITS_MASK, STARTS_SHIFT, STARTS_MASK, PASSED_SHIFT = 63, 6, 3, 8
# One step passes at most this many coefficients, so before coefficient 48 it cannot overrun a block.
MAX_PASSED = 16
ZERO_RUN = 0xF0
MAX_DC_SIZE, MAX_AC_SIZE = 11, 10
# What a step passes if it starts a long code, and if that code turns out to be invalid.
ESCAPE, INVALID = 128, 192
# Three steps must add up to no more than BITS_MASK.
_MAX_BITS = 21
_ENDS_BLOCK = 64 << PASSED_SHIFT
_ONES = 16 - WINDOW
_AFTER_ONES = SIZE - (SIZE >> _ONES)


@compiled
def decode(data: Bytes, table: int, bits: int) -> int:
    """The symbol that some bits begin, times 256, plus its code's length; 0 if there is none."""
    code, symbol = 0, table + 16
    for length in range(1, 17):
        count = data[table + length - 1]
        rank = top_bits(bits, length) - code
        if rank < count:
            return int(data[symbol + rank]) << 8 | length
        code, symbol = 2 * (code + count), symbol + count
    return 0


@compiled
def fill_symbols(data: Bytes, table: int, symbols: Array) -> None:
    """What `decode` gives for each window of bits, or 0 if the code is longer."""
    place, symbol = 0, table + 16
    for length in range(1, WINDOW + 1):
        for _ in range(data[table + length - 1]):
            for index in range(place, place + (SIZE >> length)):
                symbols[np.uint64(index)] = data[symbol] << 8 | length
            place, symbol = place + (SIZE >> length), symbol + 1
    for index in range(place, SIZE):
        symbols[np.uint64(index)] = 0


@inlined
def _step_of(symbol: int, length: int, is_dc: bool) -> int:
    if is_dc:
        usual = symbol <= MAX_DC_SIZE and length + symbol <= _MAX_BITS
        return length + symbol | 1 << STARTS_SHIFT | 1 << PASSED_SHIFT if usual else 0
    if not symbol:
        return length | _ENDS_BLOCK
    usual = symbol == ZERO_RUN or 0 < symbol & 15 <= MAX_AC_SIZE
    return length + (symbol & 15) | (symbol >> 4) + 1 << PASSED_SHIFT if usual else 0


@compiled
def fill_steps(data: Bytes, table: int, is_dc: bool, width: int, rests: Array, steps: Array) -> None:
    """The step for each window of `width` bits: its first code, and what `rests` has for the bits after it.

    `rests` holds the AC steps for windows of n bits from index 2**n. If it is empty, steps take one code.
    """
    place, symbol = 0, table + 16
    for length in range(1, width + 1):
        span = 1 << width - length
        for _ in range(data[table + length - 1]):
            first = _step_of(wide(data[symbol]), length, is_dc)
            spare = width - (first & BITS_MASK)
            if len(rests) and 0 < first < _ENDS_BLOCK and spare > 0:
                for index in range(span):
                    both = first + rests[np.uint64(1 << spare | index & (1 << spare) - 1)]
                    fits = both >> PASSED_SHIFT & 63 <= MAX_PASSED
                    steps[np.uint64(place + index)] = both if fits else first
            else:
                for index in range(span):
                    steps[np.uint64(place + index)] = first
            place, symbol = place + span, symbol + 1
    escapes = width == WINDOW and not is_dc
    for index in range(place, 1 << width):
        steps[np.uint64(index)] = _ONES | ESCAPE << PASSED_SHIFT if escapes and index >= _AFTER_ONES else 0


@compiled
def fill_long_steps(data: Bytes, table: int, steps: Array) -> None:
    """The step for each window that follows the ones of a long AC code."""
    for index in range(SIZE):
        steps[index] = INVALID << PASSED_SHIFT
    place, symbol = SIZE - (1 << 16), table + 16
    for length in range(1, 17):
        span = 1 << 16 - length
        for _ in range(wide(data[table + length - 1])):
            step = _step_of(wide(data[symbol]), length - _ONES, flag(False))
            if step and length > WINDOW and place >= 0:
                for index in range(place, place + span):
                    steps[index] = step
            place, symbol = place + span, symbol + 1


@compiled
def are_equal(data: Bytes, table: int, other: int) -> bool:
    symbols = differences = 0
    for index in range(16):
        symbols += data[table + index]
        differences |= data[table + index] ^ data[other + index]
    for index in range(16, 16 if differences else 16 + symbols):
        differences |= data[np.uint64(table + index)] ^ data[np.uint64(other + index)]
    return not differences
