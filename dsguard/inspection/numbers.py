"""Facts about numbers: how large each row's values are, its label, and a sample for the order tests."""

import numpy as np

from dsguard.model.columns import Array, Bytes, Mask, runs
from dsguard.model.facts import Probe
from dsguard.model.finding import Finding

FLOAT32_MAX = float(np.finfo(np.float32).max)
PROBED_ROWS = 1024
PROBED_LABELS = 16
PROBED_ELEMENTS = 64


def as_lines(rows: Array) -> Array:
    """One line of real numbers per row, in this machine's byte order."""
    lines = np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")).reshape(len(rows), -1)
    if lines.dtype.kind == "c":
        lines = lines.view(lines.real.dtype)
    if lines.dtype.kind == "b":
        return lines.view(np.uint8)
    if lines.itemsize > 8:
        limit = np.finfo(np.float64).max
        return np.where(np.isfinite(lines), lines.clip(-limit, limit), lines).astype(np.float64)
    return lines


def peaks(lines: Array) -> Array:
    """Each line's largest absolute value, which is NaN or infinity if the line holds one."""
    if lines.dtype.kind == "u":
        return np.asarray(lines.max(axis=1), np.float64)
    if lines.dtype.kind == "i":
        return np.asarray(np.maximum(lines.max(axis=1), -lines.min(axis=1).astype(np.float64)))
    # Floats order like their bits. As signed integers the largest is the most positive, and as unsigned
    # ones the most negative. This is several times quicker than comparing float16.
    signed = np.dtype(f"i{lines.itemsize}")
    positive = lines.view(signed).max(axis=1)
    negative = lines.view(f"u{lines.itemsize}").max(axis=1).view(signed) & np.iinfo(signed).max
    with np.errstate(invalid="ignore"):
        return np.asarray(np.maximum(positive, negative).view(lines.dtype), np.float64)


def magnitudes(peak: Array) -> Bytes:
    """See model.facts.MAGNITUDE."""
    finite = np.isfinite(peak)
    exponents = np.frexp(np.where(finite, peak, 0))[1]
    return np.asarray(np.where(peak == 0, 1, (exponents + 128).clip(2, 255)) * finite, np.uint8)


def non_finite(name: str, peak: Array) -> list[Finding]:
    finite = np.isfinite(peak)
    kinds = (
        (np.isnan(peak), "holds NaN", "nan-inf"),
        (np.isinf(peak), "holds infinity", "nan-inf"),
        (finite & (peak > FLOAT32_MAX), "holds values that become infinity as float32", "float32-overflow"),
    )
    return [
        Finding("non-finite", "warning", message, record=first, count=count, array=name, cause=cause)
        for rows, message, cause in kinds
        for first, count in runs(rows)
    ]


def single_labels(labels: Array) -> Array | None:
    """One label per row, if the rows are scalars or one-hot."""
    lines = as_lines(labels)
    if lines.shape[1] == 1:
        return lines[:, 0].astype(np.float64)
    if labels.ndim == 2 and (np.count_nonzero(lines, axis=1) == 1).all() and (lines.max(axis=1) == 1).all():
        return np.asarray(lines.argmax(axis=1), np.float64)
    return None


def probe(lines: Array, usable: Mask, *, is_label: bool, most: int = PROBED_ROWS) -> Probe:
    records = np.flatnonzero(usable)
    # Evenly spaced but for a jitter, so that labels which take turns are not sampled in step.
    if len(records) > most:
        jitter = np.arange(most) ** 2 * 0.6180339887498949 % 1
        records = records[np.unique(((np.arange(most) + jitter) * (len(records) / most)).astype(np.int64))]
    with np.errstate(all="ignore"):
        if is_label and lines.shape[1] <= PROBED_LABELS:
            return Probe(True, records, lines[records].astype(np.float32))
        spread = lines[:, :: max(lines.shape[1] // PROBED_ELEMENTS, 1) | 1][records]
        return Probe(is_label, records, spread.mean(axis=1, keepdims=True, dtype=np.float32))
