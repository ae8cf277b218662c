"""The state machine for one kind of sequential scan. Images with the same tables and sampling share one.

A state holds an index in its low bits, and above them the offset of the steps to look up next.
The state after a step is at that index plus the coefficients passed. Each block has a row of states:
64 for its coefficients, 64 that all start the next block, 64 that go on with a long code, and 64 for
an invalid one. Plan 0 has the two states that are never left: that of idle lanes, and one that stalls.
"""

import numpy as np

from dsguard.images.kernel.native import compiled, flag, wide
from dsguard.images.kernel.records import MAX_BLOCKS, MAX_COMPONENTS, Record
from dsguard.images.kernel.tables import (
    ESCAPE,
    INVALID,
    MAX_PASSED,
    PASSED_SHIFT,
    SIZE,
    WINDOW,
    are_equal,
    fill_long_steps,
    fill_steps,
)
from dsguard.model.columns import Array, Bytes

LANES = 4
ROW = 256
INDEX_BITS = 14
INDEX_MASK = (1 << INDEX_BITS) - 1

_PLANS = 1 + LANES
# Each component has four tables of steps: from its DC code, with several AC codes, with one, with a long one.
_DC, _SEVERAL, _ONE, _LONG, _KINDS = range(0, 5 * SIZE, SIZE)
_STALLED = SIZE << INDEX_BITS | 2
_PLAN = np.dtype(
    [("members", np.int64), ("start", np.int64)]
    + [(name, np.int64, (MAX_COMPONENTS,)) for name in ("blocks", "dc", "ac")]
)
MACHINE = np.dtype(
    [
        ("states", np.uint32, (_PLANS * MAX_BLOCKS * ROW,)),
        ("steps", np.uint16, (_PLANS * MAX_COMPONENTS * _KINDS,)),
        ("rests", np.uint16, (SIZE,)),
    ]
)


def allocate() -> tuple[Array, Array]:
    """Room for all plans, and for what tells them apart."""
    machines = np.empty(1, MACHINE)
    machines["states"][0, :3] = 0, 0, _STALLED
    machines["steps"][0, :SIZE] = 1 << PASSED_SHIFT
    machines["steps"][0, SIZE : 2 * SIZE] = 0
    return machines, np.zeros(_PLANS, _PLAN)


@compiled
def choose(data: Bytes, image: Record, lanes: Array, machine: Record, plans: Array) -> int:
    """The plan for an image whose lane is idle. If none fits, one that no lane uses is made over."""
    free = wide(0)
    for number in range(1, _PLANS):
        if _fits(data, image, plans[number]):
            return number
        users = 0
        for lane in range(LANES):
            users += lanes[lane].plan == number
        free = free if users else number
    _build(data, image, machine, plans[free], free)
    return free


@compiled
def _fits(data: Bytes, image: Record, plan: Record) -> bool:
    if plan.members != image.members:
        return False
    for member in range(image.members):
        if plan.blocks[member] != image.blocks[member]:
            return False
        if not are_equal(data, plan.dc[member], image.dc[member]):
            return False
        if not are_equal(data, plan.ac[member], image.ac[member]):
            return False
    return True


@compiled
def _build(data: Bytes, image: Record, machine: Record, plan: Record, number: int) -> None:
    first_row = number * MAX_BLOCKS
    plan.members, block, steps = image.members, 0, wide(0)
    for member in range(image.members):
        dc, ac = image.dc[member], image.ac[member]
        if not (member and dc == plan.dc[member - 1] and ac == plan.ac[member - 1]):
            steps = (number * MAX_COMPONENTS + member) * _KINDS
            _fill(data, dc, ac, machine.rests, machine.steps[steps : steps + _KINDS])
        plan.blocks[member], plan.dc[member], plan.ac[member] = image.blocks[member], dc, ac
        for _ in range(image.blocks[member]):
            row = (first_row + block) * ROW
            row_before = (first_row + (block or image.unit_blocks) - 1) * ROW
            _fill_row(machine.states, row, row_before, steps)
            block += 1
    plan.start = machine.states[first_row * ROW]


@compiled
def _fill_row(states: Array, row: int, row_before: int, steps: int) -> None:
    states[row] = (steps + _DC) << INDEX_BITS | row
    for at in range(64):
        states[row_before + 64 + at] = states[row]
    for at in range(1, 64):
        states[row + at] = (steps + (_SEVERAL if at + MAX_PASSED < 64 else _ONE)) << INDEX_BITS | row + at
        states[row + at + ESCAPE] = (steps + _LONG) << INDEX_BITS | row + at
        states[row + at + INVALID] = _STALLED


@compiled
def _fill(data: Bytes, dc: int, ac: int, rests: Array, steps: Array) -> None:
    for width in range(1, WINDOW):
        fill_steps(data, ac, flag(False), width, rests, rests[1 << width :])
    fill_long_steps(data, ac, steps[_LONG:])
    for kind in range(_DC, _LONG, SIZE):
        usable = rests[: 0 if kind == _ONE else SIZE]
        fill_steps(data, dc if kind == _DC else ac, kind == _DC, wide(WINDOW), usable, steps[kind:])
