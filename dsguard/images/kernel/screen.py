"""The kernel as Python sees it."""

import numpy as np

from dsguard.images.kernel import plans, progressive, sequential
from dsguard.images.kernel.bits import SLACK
from dsguard.images.kernel.records import DECLINED, IMAGE, MAX_COMPONENTS, PROGRESSIVE, RESULT
from dsguard.model.columns import Array, Blobs

# Larger images are declined, which bounds the memory that the walks take.
_MAX_BYTES = 64 << 20
_MAX_PROGRESSIVE_BLOCKS = 1 << 21


def screen(jpegs: Blobs, *, headers_only: bool) -> Array:
    """A RESULT for each blob, all of which must have the JPEG signature."""
    ends = jpegs.starts + jpegs.sizes
    if jpegs.starts.min(initial=0) < 0 or ends.max(initial=0) > len(jpegs.buffer):
        raise IndexError("a blob lies outside its buffer")
    # With the largest first, the lanes run out of work together.
    order = np.argsort(-jpegs.sizes, kind="stable")
    starts, sizes = jpegs.starts[order].astype(np.int64), jpegs.sizes[order].astype(np.int64)
    sizes[sizes > _MAX_BYTES] = 0
    # numba would compile once for writable buffers and once for others.
    data = np.ascontiguousarray(jpegs.buffer).view()
    data.flags.writeable = False

    share = sizes.max(initial=0) + SLACK
    scratch = np.empty(plans.LANES * share, np.uint8)
    lanes = np.zeros(plans.LANES, IMAGE)
    lanes["base"] = np.arange(plans.LANES) * share
    results = np.zeros(len(jpegs), RESULT)
    sequential.walk(data, starts, sizes, results, lanes, *plans.allocate(), scratch, headers_only)

    waiting = results[results["outcome"] == PROGRESSIVE]
    if len(waiting):
        blocks = (waiting["height"] // 8 + 1) * (waiting["width"] // 8 + 1)
        masks = np.empty((MAX_COMPONENTS, min(blocks.max(), _MAX_PROGRESSIVE_BLOCKS)), np.int64)
        progressive.walk(data, starts, sizes, results, lanes, np.empty(1, progressive.WORK), masks, scratch)
        results["outcome"][results["outcome"] == PROGRESSIVE] = DECLINED
    in_order = np.empty_like(results)
    in_order[order] = results
    return in_order
