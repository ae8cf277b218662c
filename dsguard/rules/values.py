"""Numbers that are not, or that cannot be meant."""

from collections.abc import Iterator

import numpy as np

from dsguard.model.columns import Array
from dsguard.model.facts import MAGNITUDE
from dsguard.model.finding import Finding
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.census import Census
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural

_ZEROS = 1
# A magnitude m stands for values under 2^(m - _BIAS).
_BIAS = 128
# Outliers lie this many powers of two above every other row, and further than those rows spread.
_GAP = 10
# Narrower rows are all zeros by chance.
_WIDE_ROW = 4
_ZERO_TAIL = "the file ends in rows of zeros, unlike the rest, so they may never have been filled"


def _magnitudes(scene: Scene) -> Iterator[tuple[str, Array]]:
    """Each array's magnitudes, unknown for the records that are already reported."""
    for fact, column in scene.facts.columns.items():
        if fact.startswith(MAGNITUDE) and scene.dataset.batched:
            yield fact.removeprefix(MAGNITUDE), column * scene.fine


def _outliers(scene: Scene) -> Iterator[Finding]:
    for name, magnitudes in _magnitudes(scene):
        for finding in scene.facts.findings:
            if finding.cause == "float32-overflow" and finding.array == name:
                magnitudes[finding.records.start : finding.records.stop] = 0
        if top := _top_of_bulk(magnitudes):
            yield from _far_rows(scene, name, magnitudes, top)


def _top_of_bulk(magnitudes: Array) -> int | None:
    """The largest magnitude of the ordinary rows, if a few others lie far above it."""
    census = Census.of(magnitudes)
    known = census.values > _ZEROS
    levels, below = census.values[known], np.cumsum(census.counts[known])
    for index in range(len(levels) - 1):
        level, median = int(levels[index]), int(levels[np.searchsorted(below, below[-1] / 2)])
        is_bulk = below[index] >= max(below[-1] * 0.75, 3)
        if is_bulk and int(levels[index + 1]) - level >= max(_GAP, 2 * (level - median)):
            return level
    return None


def _far_rows(scene: Scene, name: str, magnitudes: Array, top: int) -> Iterator[Finding]:
    far = magnitudes > top
    rest = f"where all other rows stay under {2.0 ** (top - _BIAS):.3g}"
    summary = scene.summary(
        NON_FINITE.name,
        "warning",
        f"has {plural(int(far.sum()), 'row')} with huge values, {rest}",
        "outlier",
        name,
    )
    return scene.listed(
        summary,
        far,
        magnitudes,
        lambda level: f"holds a value of at least {2.0 ** (level - _BIAS - 1):.3g}, {rest}",
    )


def _zero_tails(scene: Scene) -> Iterator[Finding]:
    """Zero rows that end a file, where hardly any other row is zero."""
    dataset = scene.dataset
    wide = {
        array.name
        for array in row_arrays(dataset.parts[0])
        if array.row_elements >= _WIDE_ROW and not array.is_label
    }
    for name, magnitudes in _magnitudes(scene):
        zeros = magnitudes == _ZEROS
        if name not in wide or not zeros.any():
            continue
        tails = np.zeros_like(zeros)
        for first, stop in zip(dataset.bounds, dataset.bounds[1:], strict=False):
            tails[first:stop] = np.logical_and.accumulate(zeros[first:stop][::-1])[::-1]
        filled = np.count_nonzero(magnitudes > _ZEROS)
        if filled and np.count_nonzero(zeros & ~tails) <= filled / 100:
            summary = scene.summary(ROWS_UNWRITTEN.name, "warning", _ZERO_TAIL, "zero-tail", name)
            yield from scene.listed(summary, tails, magnitudes, lambda _: _ZERO_TAIL)


def _drop_rows(fault: Fault) -> str | None:
    return fault.drop() if fault.of_records or fault.cause in ("outlier", "zero-tail") else None


NON_FINITE = Rule(
    "non-finite",
    summary="NaN or infinity, and values that overflow float32 or lie far outside their array's range",
    finds="Rows with NaN or infinity, float64 values too large for float32, and rows with a value over 500 "
    "times the largest in any ordinary row, such as a fill value or a sensor's error code.",
    hurts="One such row makes the loss NaN, and the next update makes every weight NaN. With shuffling, "
    "that happens at another step in each run.",
    fix="`dsguard shard SRC --drop non-finite` copies the dataset without those rows, in all arrays "
    'together. Where NaN means "missing" and the loss masks it, use `--ignore non-finite`.',
    severity="Warning. A float32 overflow is an error with `--for caffe`.",
    check=_outliers,
    remedy=_drop_rows,
    symptoms=(
        Symptom(
            ("87.3365",),
            (
                "Training diverged, which is not the data. 87.3365 is -ln(FLT_MIN), where Caffe's softmax "
                "loss stops; the learning rate is too high for the batch size, or the inputs are not scaled.",
                "The inputs hold NaN, infinity or values beyond float32.",
                "Labels lie outside 0 to classes - 1, as one-based labels do.",
            ),
            "caffe",
            needs=("--num-classes",),
            also=("label-range",),
            elsewhere="Lower base_lr tenfold, above all if the batch was made smaller. Subtract the mean, "
            "and set debug_info to see which layer grows first.",
            pattern=r"(?<![\d.])87\.3365",
        ),
        Symptom(
            ("nan", "loss: inf", "loss = inf"),
            (
                "Training diverged, if the loss grew first. That is not the data.",
                "Some rows hold NaN, infinity or huge values, if it came at once and at another step in "
                "each run.",
                "Labels are out of range, which GPU kernels do not check.",
            ),
            needs=("--num-classes",),
            also=("label-range",),
            elsewhere="Lower the learning rate, clip gradients, and look for log(0) and for float16 "
            "overflow.",
            example="loss: nan",
            pattern=r"(?i)loss\w*\W*(is |became |tensor\()?(nan|inf)\b|\bnan (loss|values|or inf)",
        ),
    ),
)

ROWS_UNWRITTEN = Rule(
    "rows-unwritten",
    summary="Rows that were allocated and never filled",
    finds="HDF5 chunks and storage that were never written, and rows of zeros at the end of a file whose "
    "other rows are not zero. Both are what a writer leaves when it dies or skips inputs.",
    hurts="They read as zeros with no error, so the model trains on blank inputs, usually all of class 0.",
    fix="Finish the conversion, or copy the written rows with `dsguard shard SRC --drop-bad`. For rows that "
    "only look unwritten, use `--drop rows-unwritten`.",
    severity="Error where the storage proves it, and a warning for rows of zeros.",
    check=_zero_tails,
    remedy=_drop_rows,
)
