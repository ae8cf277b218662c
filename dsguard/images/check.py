"""Check a column of encoded images."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dsguard import sniff
from dsguard.images.encodings import jpeg
from dsguard.images.judge import judge, judge_body
from dsguard.images.kernel.records import SOUND
from dsguard.images.terms import Header
from dsguard.model.columns import Blobs, Bytes, Indices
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
    waiting = np.ones(count, np.bool_)
    if bulk and sniff.JPEG in verdicts.encoding:
        waiting[_screen_jpegs(blobs, verdicts, max_pixels, before, quick=quick)] = False
    rows = np.flatnonzero(waiting)
    headers = []
    for row, data, encoding in zip(rows.tolist(), blobs[rows], verdicts.encoding[rows].tolist(), strict=True):
        before(row)
        header, finding = judge(bytes(data), encoding, max_pixels, quick=quick)
        headers.append(header[:4])
        if finding:
            verdicts.findings.append(replace(finding, record=row))
    # As floats, since a header may claim any size.
    height, width, channels, bits = np.array(headers, np.float64).reshape(-1, 4).T
    verdicts.height[rows], verdicts.width[rows] = np.minimum((height, width), _UINT32_MAX)
    verdicts.channels[rows], verdicts.bits[rows] = np.minimum((channels, bits), _UINT8_MAX)
    verdicts.findings.sort(key=lambda finding: finding.record or 0)
    return verdicts


def _screen_jpegs(
    blobs: Blobs, verdicts: Verdicts, max_pixels: int, before: Callable[[int], None], *, quick: bool
) -> Indices:
    """Fill in the verdicts on JPEGs whose picture data is certainly sound, and return their rows."""
    from dsguard.images.kernel.screen import screen

    rows: Indices = np.flatnonzero(verdicts.encoding == sniff.JPEG)
    results = screen(blobs[rows], headers_only=quick)
    sound = (results["outcome"] == SOUND) & (
        results["height"].astype(np.int64) * results["width"] <= max_pixels
    )
    rows, results = np.compress(sound, rows), results[sound]
    verdicts.height[rows], verdicts.width[rows] = results["height"], results["width"]
    verdicts.channels[rows], verdicts.bits[rows] = results["channels"], 8
    annotated = [] if quick else np.flatnonzero(results["annotated"]).tolist()
    for index in annotated:
        row = int(rows[index])
        before(row)
        _, height, width, channels, _ = results[index].item()
        data, header = bytes(blobs.at(row)), Header(height, width, channels, 8)
        if finding := judge_body(data, "JPEG", header, max_pixels, partial(jpeg.inspect_extras, data)):
            verdicts.findings.append(replace(finding, record=row))
    return rows
