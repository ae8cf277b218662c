"""Counts that are not the real ones."""

from collections.abc import Iterator

from dsguard.model.finding import Finding
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene
from dsguard.text import plural


def _against_expected(scenes: list[Scene]) -> Iterator[Finding]:
    """One number cannot fit every split, so it is enough that some dataset has it."""
    counted = [scene for scene in scenes if scene.counted]
    expected = counted[0].options.expect_count if counted else None
    if expected is None or any(scene.dataset.records == expected for scene in counted):
        return
    for scene in [scene for scene in counted if not scene.held_out] or counted:
        records = scene.dataset.records
        gap = f"{abs(records - expected):,} {'fewer' if records < expected else 'more'}"
        message = (
            f"has {plural(records, 'record')}, {gap} than the {expected:,} expected. "
            f"If none is missing or extra, set the count in the training script to {records}"
        )
        yield scene.finding(COUNT_MISMATCH.name, "error", message, cause="expected")


def _recount(fault: Fault) -> str | None:
    """A copy gets true counts. Which rows of unequal arrays belong together, only their owner knows."""
    if fault.cause == "expected" or any(part.immovable for part in fault.dataset.parts):
        return None
    return fault.shard("--drop-bad") if fault.dataset.records else None


COUNT_MISMATCH = Rule(
    "count-mismatch",
    summary="Arrays of one row set with different lengths; a stored or expected count that is not the real "
    "one",
    finds="A label array that is shorter or longer than its data, a count key or side file that disagrees "
    "with the records, and a scan in which no dataset has `--expect-count` records.",
    hurts="Labels slip against their rows, or the loader asks for a record that is not there. A wrong "
    "hard-coded count ends epochs early or late, and shifts the learning-rate schedule with them.",
    fix="`dsguard shard SRC --drop-bad` writes a copy with true counts. Arrays of different lengths have to "
    "be written again; if they are not meant to go together, name the ones that are with `--arrays`.",
    severity="Error.",
    compare=_against_expected,
    remedy=_recount,
    symptoms=(
        Symptom(
            ("shape(0) == num",), ("The arrays of an HDF5 file differ in their number of rows.",), "caffe"
        ),
        Symptom(
            ("int() argument must be a string",),
            (
                "The LMDB has no count key, such as num-samples or length, because it is empty or its "
                "writer died.",
            ),
            example="int() argument must be a string, a bytes-like object or a number, not 'NoneType'",
            pattern="NoneType",
            elsewhere="Any int(None) gives this message. Follow the traceback.",
        ),
        Symptom(
            ("Your input ran out of data",),
            ("steps_per_epoch times the batch size is more than the dataset holds.", "A file ends early."),
            "tensorflow",
            needs=("--batch-size", "--expect-count"),
            also=("batch-underfill", "container-corrupt"),
            elsewhere="Leave steps_per_epoch out, or call repeat() on the dataset.",
        ),
    ),
)
