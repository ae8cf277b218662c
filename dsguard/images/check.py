"""Check a column of encoded images."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from dsguard import sniff
from dsguard.images.judge import judge
from dsguard.model.columns import Blobs, Bytes
from dsguard.model.finding import Finding

_UINT32_MAX, _UINT8_MAX = 2**32 - 1, 255


@dataclass(frozen=True, slots=True)
class Verdicts:
    """A row for each image, with 0 for what its header does not tell, and at most one finding for each."""

    encoding: Bytes
    height: NDArray[np.uint32]
    width: NDArray[np.uint32]
    channels: Bytes
    bits: Bytes
    findings: list[Finding] = field(default_factory=list)


def check(
    blobs: Blobs, *, max_pixels: int, quick: bool, bulk: bool, before: Callable[[int], None]
) -> Verdicts:
    """Judge every image. `before` is told each row before a C library sees it.

    With `quick`, only signatures and headers are judged, and a blob may be just the head of its file.
    `bulk` allows the JPEG kernel, which changes the speed and nothing else.
    """
    count = len(blobs)
    verdicts = Verdicts(
        sniff.encodings_of(blobs),
        np.zeros(count, np.uint32),
        np.zeros(count, np.uint32),
        np.zeros(count, np.uint8),
        np.zeros(count, np.uint8),
    )
    for row in range(count):
        before(row)
        header, finding = judge(bytes(blobs.at(row)), verdicts.encoding[row], max_pixels, quick=quick)
        verdicts.height[row] = min(header.height, _UINT32_MAX)
        verdicts.width[row] = min(header.width, _UINT32_MAX)
        verdicts.channels[row] = min(header.channels, _UINT8_MAX)
        verdicts.bits[row] = min(header.bits, _UINT8_MAX)
        if finding:
            verdicts.findings.append(replace(finding, record=row))
    return verdicts
