"""Walk the one scan of each sequential JPEG, four images in lock step."""

import numpy as np

from dsguard.images.kernel import markers
from dsguard.images.kernel.bits import end_interval, load_interval, peek
from dsguard.images.kernel.native import compiled, entry, inlined, top_bits, wide
from dsguard.images.kernel.plans import INDEX_BITS, INDEX_MASK, LANES, ROW, choose
from dsguard.images.kernel.records import PROGRESSIVE, SOUND, Record
from dsguard.images.kernel.tables import (
    BITS_MASK,
    PASSED_SHIFT,
    STARTS_MASK,
    STARTS_SHIFT,
    WINDOW,
)
from dsguard.model.columns import Array, Bytes, Indices

# One peek holds enough bits for so many steps.
_STEPS = 3
_NEVER = 1 << 62

# The bits ahead, the state, and the sum of the steps since the bits were read.
type Cursor = tuple[int, int, int]


@entry
def walk(
    data: Bytes,
    starts: Indices,
    sizes: Indices,
    results: Array,
    lanes: Array,
    machines: Array,
    plans: Array,
    scratch: Bytes,
    headers_only: bool,
) -> None:
    machine, row = machines[0], 0
    while True:
        busy = 0
        for lane in range(LANES):
            image = lanes[lane]
            while not (image.plan and _tend(data, image, results, machine, scratch)):
                image.plan = image.state = image.bit = 0
                image.stop = image.left = _NEVER
                if row == len(starts):
                    break
                if _open(data, starts[row], sizes[row], image, results[row], headers_only):
                    image.row = row
                    image.plan = choose(data, image, lanes, machine, plans)
                    image.state = plans[image.plan].start
                    if not load_interval(data, image, scratch):
                        image.plan = 0
                row += 1
            busy |= image.plan
        if not busy:
            return
        _lock_step(lanes, machine, scratch)


@compiled
def _open(data: Bytes, start: int, size: int, image: Record, result: Record, headers_only: bool) -> bool:
    """Read the headers, and return whether there is a scan to walk."""
    markers.begin(image, start, size)
    if markers.advance(data, image) != markers.AT_SCAN:
        return False
    result.height, result.width, result.channels = image.height, image.width, image.components
    result.annotated = image.annotated
    if headers_only or image.progressive:
        result.outcome = SOUND if headers_only else PROGRESSIVE
        return False
    for member in range(image.members):
        if not image.dc[member] or not image.ac[member]:
            return False
    whole_spectrum = image.first == image.high_bit == image.low_bit == 0 and image.last == 63
    return bool(whole_spectrum and image.members == image.components)


@compiled
def _tend(data: Bytes, image: Record, results: Array, machine: Record, scratch: Bytes) -> bool:
    """Step alone through the last blocks of an interval. Return whether there is more for the lock step."""
    while image.bit <= image.stop:
        if not image.left and image.state % ROW == 0:
            if not end_interval(data, image):
                return False
            if not image.units:
                if markers.advance(data, image) == markers.AT_END:
                    results[image.row].outcome = SOUND
                return False
            if not load_interval(data, image, scratch):
                return False
        cursor = _step(_cursor(image, scratch), machine)
        if not cursor[2] or image.left > _STEPS:
            return cursor[2] != 0
        _commit(image, cursor)
    return False


@compiled
def _lock_step(lanes: Array, machine: Record, scratch: Bytes) -> None:
    """Run until some lane needs tending."""
    trouble = 0
    while trouble >= 0:
        a, b = _cursor(lanes[0], scratch), _cursor(lanes[1], scratch)
        c, d = _cursor(lanes[2], scratch), _cursor(lanes[3], scratch)
        for _ in range(_STEPS):
            a, b, c, d = _step(a, machine), _step(b, machine), _step(c, machine), _step(d, machine)
        trouble = _commit(lanes[0], a) | _commit(lanes[1], b) | _commit(lanes[2], c) | _commit(lanes[3], d)


@inlined
def _cursor(image: Record, scratch: Bytes) -> Cursor:
    return peek(scratch, image.bit), image.state, wide(0)


@inlined
def _step(cursor: Cursor, machine: Record) -> Cursor:
    bits, state, total = cursor
    step = wide(machine.steps[np.uint64((state >> INDEX_BITS) + top_bits(bits, WINDOW))])
    following = machine.states[np.uint64((state & INDEX_MASK) + (step >> PASSED_SHIFT))]
    return bits << (step & BITS_MASK), wide(following), total + step


@inlined
def _commit(image: Record, cursor: Cursor) -> int:
    """Return a negative number if the lane is stalled, past its data, or near its last block."""
    _, image.state, total = cursor
    image.bit += total & BITS_MASK
    image.left -= total >> STARTS_SHIFT & STARTS_MASK
    return int(total - 1 | image.stop - image.bit | image.left - (_STEPS + 1))
