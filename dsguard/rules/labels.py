"""Class labels that a loss function cannot index by."""

from collections.abc import Iterator

import numpy as np

from dsguard.model.columns import Array, Mask
from dsguard.model.facts import Fact
from dsguard.model.finding import Finding, Severity
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural

# From here on, float32 no longer holds every integer.
_EXACT = 2**24
# Up to this many records, labels may be classes although none is repeated.
_FEW = 10


def _check(scene: Scene) -> Iterator[Finding]:
    labels, classes = scene.labels, scene.options.num_classes
    if not (labels.total and scene.dataset.batched):
        return
    if not labels.mostly_whole:
        if classes:
            message = f"the labels are fractions from {_range(scene)}, not numbers of {classes:,} classes"
            yield scene.finding(LABEL_RANGE.name, "error", message, cause="continuous")
    elif len(labels.values) == 1 and labels.values[0] < 0:
        message = f"every label is {_number(labels.values[0])}, so the records seem to be unlabelled"
        failing = classes and not scene.held_out
        yield scene.finding(LABEL_RANGE.name, "error" if failing else "note", message, cause="unlabelled")
    else:
        yield from _outside(scene, classes) if classes else _suspicious(scene)
        yield from _inexact(scene)


def _outside(scene: Scene, classes: int) -> Iterator[Finding]:
    values = scene.labels.values
    wrong = (values < 0) | (values >= classes) | (values % 1 != 0)
    if scene.verdict("label -100"):
        wrong &= values != -100
    said = f"is not one of the {classes:,} classes 0 to {classes - 1:,}; the labels run from {_range(scene)}"
    if values[0] == 1 and values[-1] == classes and not np.any(values % 1):
        return _each(scene, wrong, "error", "one-based", f"{said} and look one-based, so subtract 1 from all")
    if wrong.any() and values[0] >= 0 and _is_dense(values):
        return _each(
            scene, wrong, "error", "more-classes", f"{said}, which needs {int(values[-1]) + 1:,} classes"
        )
    return _each(scene, wrong, "error", "outside", said)


def _suspicious(scene: Scene) -> Iterator[Finding]:
    """Without a class count, only labels that break an evident numbering. Counts, ages and ids have none."""
    values = scene.labels.values
    whole = values % 1 == 0
    numbering = _numbering(values[whole & (values >= 0)])
    repeated = scene.labels.total >= 2 * len(numbering) or scene.labels.total <= _FEW
    if (
        not len(numbering)
        or not repeated
        or np.count_nonzero(values < 0) > 2
        or np.count_nonzero(~whole) > _FEW
    ):
        return
    others = f"where the others are whole numbers from {_number(numbering[0])} to {_number(numbering[-1])}"
    ignored = "make sure that the loss ignores it"
    negative = (values < 0) & whole & ((values != -100) | (not scene.verdict("label -100")))
    yield from _each(scene, ~whole, "warning", "fractional", f"is fractional, {others}")
    yield from _each(scene, negative, "warning", "negative", f"is negative, {others}; {ignored}")
    far = whole & (values > numbering[-1]) & (values < _EXACT)
    yield from _each(scene, far, "warning", "far", f"stands apart, {others}; {ignored}")
    if values[0] == 1 and len(numbering) > 1 and not scene.dataset.classes and not _zero_in_family(scene):
        missing = int(numbering[-1]) - len(numbering)
        message = (
            f"the labels run from {_range(scene)} with {plural(missing, 'gap') if missing else 'no gap'} "
            f"and look one-based. Subtract 1, or give the model {int(numbering[-1]) + 1:,} classes"
        )
        yield scene.finding(LABEL_RANGE.name, "warning", message, cause="one-based")


def _numbering(values: Array) -> Array:
    """The values that count up from 0 or 1, if at most three others lie far above them. Otherwise none."""
    for stop in range(len(values), max(len(values) - 4, 0), -1):
        apart = stop == len(values) or (
            stop > 1 and values[stop] >= max(2 * values[stop - 1], values[stop - 1] + 50)
        )
        if apart and _is_dense(values[:stop]):
            return values[:stop]
    return values[:0]


def _is_dense(values: Array) -> bool:
    return bool(values[0] <= 1 and len(values) >= 0.8 * values[-1] and not np.any(values % 1))


def _zero_in_family(scene: Scene) -> bool:
    """A small split may just lack class 0."""
    splits = (other for other in scene.family if other.split != scene.dataset.split)
    return any(np.any(other.facts[Fact.LABEL] == 0) for other in splits)


def _inexact(scene: Scene) -> Iterator[Finding]:
    values = scene.labels.values
    if values[-1] < _EXACT:
        return
    types = [array.dtype for array in row_arrays(scene.dataset.parts[0]) if array.is_label]
    if scene.dataset.format == "recordio" or types[:1] == ["float32"]:
        said = f"is stored as float32, which rounds integers above {_EXACT:,}, so classes may have merged"
        yield from _each(scene, values >= _EXACT, "warning", "rounded-label", said)
    else:
        with np.errstate(over="ignore"):
            changed = (values >= _EXACT) & (values.astype(np.float32) != values)
        said = f"is above {_EXACT:,} and would be rounded as float32"
        yield from _each(
            scene, changed, "latent" if scene.options.framework else "warning", "inexact-label", said
        )


def _each(scene: Scene, wrong: Mask, severity: Severity, cause: str, said: str) -> Iterator[Finding]:
    """Findings for the records whose label is one of the marked values of the census."""
    if wrong.any():
        column, values = scene.facts[Fact.LABEL], scene.labels.values[wrong]
        records = plural(int(scene.labels.counts[wrong].sum()), "record")
        array = next((array.name for array in row_arrays(scene.dataset.parts[0]) if array.is_label), None)
        summary = scene.summary(
            LABEL_RANGE.name,
            severity,
            f"in {records}, a label such as {_number(values[0])} {said}",
            cause,
            array,
        )
        yield from scene.listed(
            summary, np.isin(column, values), column, lambda label: f"label {_number(label)} {said}", most=100
        )


def without_echoes(findings: list[Finding]) -> list[Finding]:
    """A word in place of a label is read as NaN, which is no second fault."""
    words = {(finding.dataset, finding.record) for finding in findings if finding.cause == "not-a-number"}
    return [
        finding
        for finding in findings
        if not (words and (finding.cause, finding.array) == ("nan-inf", "label") and finding.records)
        or any((finding.dataset, record) not in words for record in finding.records)
    ]


def _number(label: float) -> str:
    return f"{int(label):,}" if label % 1 == 0 and abs(label) < 1e18 else f"{label:.6g}"


def _range(scene: Scene) -> str:
    return f"{_number(scene.labels.values[0])} to {_number(scene.labels.values[-1])}"


def _remedy(fault: Fault) -> str | None:
    """Where the numbering itself is off, dropping records would lose whole classes."""
    return (
        fault.drop() if fault.cause in ("outside", "fractional", "negative", "far", "not-a-number") else None
    )


LABEL_RANGE = Rule(
    "label-range",
    summary="Class labels that are negative, fractional, one-based, too large, or inexact as float32",
    finds="With `--num-classes`, every label that is not one of 0 to N - 1. Without it, labels that break "
    "an evident numbering, a numbering that starts at 1, and integers from 2^24 on, which float32 rounds. "
    "A word in place of a class number is always an error. "
    "Labels that are mostly fractions are regression targets, and are left alone.",
    hurts="The loss uses the label as an index. PyTorch stops with a device-side assert. Caffe does not "
    "check, and reads and writes outside the array.",
    fix="Subtract 1 from one-based labels, or correct the class count. `dsguard shard SRC --drop-bad "
    '--num-classes N` leaves out records with stray labels. Where -1 or 255 means "ignore", use '
    "`--ignore label-range`.",
    severity="Error with `--num-classes`, otherwise a warning.",
    check=_check,
    remedy=_remedy,
    symptoms=(
        Symptom(
            (
                "cur_target >= 0 && cur_target < n_classes",
                "t >= 0 && t < n_classes",
                "which is outside the valid range of",
            ),
            (
                "The labels are one-based, or the model has too few classes.",
                "A hidden folder such as .ipynb_checkpoints became a class and moved the others up.",
                'A label such as -1 or 255 means "ignore", and the loss was not told.',
            ),
            needs=("--num-classes",),
            also=("class-mismatch",),
        ),
        Symptom(
            ("is out of bounds.",),
            (
                "The labels are one-based, or the model has too few classes.",
                'A label such as -1 or 255 means "ignore", and the loss was not told.',
            ),
            "torch",
            needs=("--num-classes",),
            example="Target 3 is out of bounds.",
            pattern=r"Target -?\d+ is out of bounds",
        ),
        Symptom(
            ("device-side assert", "THCudaCheck FAIL"),
            (
                "A label is outside 0 to classes - 1.",
                "Another index is out of range, such as a token beyond an embedding.",
            ),
            "torch",
            needs=("--num-classes",),
            also=("class-mismatch",),
            elsewhere="Run one step on the CPU, or with CUDA_LAUNCH_BLOCKING=1, to see the operation that "
            "fails.",
            pattern=r"^(?!.*out of memory|.*error=2 )",
        ),
    ),
)
