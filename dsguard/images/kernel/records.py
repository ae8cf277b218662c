"""What the kernel knows of the image that it is reading, and what it hands back."""

from typing import Any

import numpy as np

# One element of an array of these types, whose fields compiled code reads as attributes.
type Record = Any

MAX_COMPONENTS = 4
MAX_BLOCKS = 10

# Where an image's walk stands. An image that is PROGRESSIVE awaits the second pass.
DECLINED, SOUND, PROGRESSIVE = 0, 1, 2

RESULT = np.dtype([(name, np.int32) for name in ("outcome", "height", "width", "channels", "annotated")])

_FILE = [
    "row",
    "at",  # the next byte to read
    "end",
    "annotated",  # whether it has application segments that Python must look at
    "quantised",  # a bit for each quantisation table so far
    "transforms",  # a bit for each colour transform that an Adobe segment names
    "interval",  # units between restart markers, or 0
]
_FRAME = ["height", "width", "components", "progressive", "most_across", "most_down"]
_COMPONENT = ["ids", "across", "down", "quantiser"]
_SCAN = ["scans", "members", "first", "last", "high_bit", "low_bit", "units", "unit_blocks", "restarts"]
# For each component of the scan: its index, its blocks in a unit, and the offsets of its Huffman tables.
_MEMBER = ["member", "blocks", "dc", "ac"]
_WALK = [
    "plan",
    "state",
    "base",  # where its share of the scratch space starts
    "bit",  # the next bit to read there
    "stop",
    "left",  # blocks yet to start before the next marker
]
IMAGE = np.dtype(
    [(name, np.int64) for name in _WALK + _FILE + _FRAME + _SCAN]
    + [(name, np.int64, (MAX_COMPONENTS,)) for name in _COMPONENT + _MEMBER]
    # The offsets of the four DC and the four AC tables, or 0.
    + [("huffman", np.int64, (8,))],
    align=True,
)
