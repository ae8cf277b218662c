"""Arrays that are too large, or stored in pieces that are."""

from collections.abc import Iterator

import numpy as np

from dsguard.model.facts import Fact
from dsguard.model.finding import Finding
from dsguard.model.options import INT32_MAX
from dsguard.model.parts import ArrayInfo
from dsguard.model.splits import is_held_out
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault
from dsguard.rules.footprints import input_elements, pixel_counts
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural, size

# Formats whose arrays loaders take in one piece.
_WHOLE = ("hdf5", "npy")
# Less than this stays in a reader's cache, or costs about as much as a seek.
_CHEAP_READ = {"hdf5": 2 << 20, "parquet": 1 << 30}
_WASTE = 32


def _oversized(scene: Scene) -> Iterator[Finding]:
    given = scene.options.max_elems
    if given or scene.dataset.format in _WHOLE:
        for part in scene.dataset.parts:
            for array in part.arrays:
                if array.elements > (given or INT32_MAX):
                    yield _oversized_array(scene, part.path, array)
    if given and not scene.dataset.parts[0].arrays:
        yield from _oversized_records(scene, given)
    yield from _oversized_batch(scene)


def _oversized_array(scene: Scene, file: str, array: ArrayInfo) -> Finding:
    given = scene.options.max_elems
    limit = given or INT32_MAX
    message = f"{array.elements:,} elements, over the limit of {limit:,}"
    if array.per_record:
        rows = limit // array.row_elements
        message += f" (at most {plural(rows, 'row')} a file)" if rows else " (even one row is over it)"
    cause = "given-limit" if given else "whole-array"
    return scene.finding(ARRAY_OVERSIZED.name, "error", message, file=file, array=array.name, cause=cause)


def _oversized_records(scene: Scene, limit: int) -> Iterator[Finding]:
    if scene.facts.get(Fact.HEIGHT) is not None:
        elements = pixel_counts(scene.facts)
        summary = scene.summary(ARRAY_OVERSIZED.name, "error", "", "record")
        yield from scene.listed(
            summary,
            elements > limit,
            elements,
            lambda count: f"{count:,} elements, over the limit of {limit:,}",
        )


def _oversized_batch(scene: Scene) -> Iterator[Finding]:
    batch, limit = scene.options.batch_size, scene.options.max_elems or scene.framework.batch_elements
    if not (batch and limit and scene.dataset.batched):
        return
    each = input_elements(scene)
    if each <= limit < each * batch:
        message = (
            f"a batch has {batch:,} x {each:,} = {batch * each:,} elements, over the limit of {limit:,}. "
            f"Use a batch of at most {limit // each:,}"
        )
        # Without a crop, the size at which encoded images enter the batch is a guess.
        guessed = not scene.options.crop and np.any(scene.facts[Fact.ENCODING])
        yield scene.finding(ARRAY_OVERSIZED.name, "warning" if guessed else "error", message, cause="batch")


def _split_up(fault: Fault) -> str | None:
    limit = fault.options.max_elems
    rows = [array for part in fault.dataset.parts for array in row_arrays(part) if array.name == fault.array]
    if not rows or rows[0].row_elements > (limit or INT32_MAX):
        return None
    shuffle = () if is_held_out(fault.dataset.split) else ("--shuffle",)
    return fault.shard(
        "--max-elems", limit or ("2e9" if rows[0].row_elements <= 2e9 else INT32_MAX), *shuffle
    )


def _slow_layouts(scene: Scene) -> Iterator[Finding]:
    """Shards are laid out alike, so each array is reported once."""
    cheap = _CHEAP_READ.get(scene.dataset.format)
    if cheap is None or not scene.dataset.batched:
        return
    seen = set()
    for part in scene.dataset.parts:
        for array in row_arrays(part):
            row, touched = max(array.row_elements * array.itemsize, 1), array.touched or 0
            if touched > max(cheap, row * _WASTE) and array.name not in seen:
                seen.add(array.name)
                message = f"reading one row touches {size(touched)} ({touched:,} bytes)"
                if scene.dataset.format == "hdf5":
                    message += f", {touched // row:,} times its own {size(row)}"
                yield scene.finding(
                    SLOW_LAYOUT.name,
                    "warning",
                    message,
                    file=part.path,
                    array=array.name,
                    cause="large-chunks",
                )


ARRAY_OVERSIZED = Rule(
    "array-oversized",
    summary="An array, record or batch past `--max-elems` or its format's limit",
    finds=f"HDF5 and NumPy arrays with more than {INT32_MAX:,} elements, and batches with more at "
    "`--batch-size`. The limit counts elements, not bytes. A limit given with `--max-elems` holds for every "
    "format and framework.",
    hurts="Caffe counts a blob's elements in a 32-bit integer. It refuses a larger one, and before 2015 the "
    "count wrapped round and it crashed. MXNet's default build has the same limit.",
    fix="`dsguard shard SRC --max-elems 2e9 --shuffle` cuts the file into shards that fit, and writes their "
    "source list. Keep `--shuffle` for training data, because Caffe never mixes rows of different files.",
    severity="Error, unless `--for` names a framework without that limit.",
    check=_oversized,
    remedy=_split_up,
    symptoms=(
        Symptom(
            (
                "chunk size > 4GB",
                "Chunk shape must not be greater than",
                "object header message is too large",
            ),
            (
                "The program that writes an HDF5 file asked for a chunk or an attribute that the format "
                "cannot hold.",
            ),
            elsewhere="Keep chunks under 4 GiB and within the array's shape, and store attributes over 64 "
            "kB as arrays.",
        ),
        Symptom(
            ("MDB_MAP_FULL", "MDB_BAD_VALSIZE"),
            ("The program that writes an LMDB outgrew its map_size, or used an empty or overlong key.",),
            also=("count-mismatch",),
            elsewhere="Raise map_size, keep keys to 511 bytes, and write the database again: it is "
            "incomplete.",
        ),
        Symptom(
            ("blob size exceeds INT_MAX",),
            (
                "An HDF5 array has more than 2^31 - 1 elements, and Caffe loads it as one blob.",
                "A layer's output for one batch has that many, which is not the data.",
            ),
            "caffe",
            elsewhere="The log names the layer that was being set up. Lower the batch size or the input "
            "size.",
        ),
        Symptom(
            ("Segmentation fault", "SIGSEGV"),
            (
                "A fault in native code, such as mismatched library versions, which is not the data.",
                "In an old Caffe, an HDF5 array has more than 2^31 - 1 elements.",
                "A RecordIO index is empty or points past the end, or a label is far out of range.",
                "A decoder crashed on a damaged image.",
            ),
            also=("index-mismatch", "label-range", "image-damaged"),
            elsewhere="Get the stack, with `python -X faulthandler` or gdb, and see whether a data layer is "
            "on it.",
        ),
        Symptom(
            ("tensor proto whose content is larger than 2GB", "exceeded maximum protobuf size of 2GB"),
            (
                "A whole array was put into the graph as a constant, as from_tensor_slices does.",
                "The model's own graph is that large.",
            ),
            "tensorflow",
            elsewhere="This limit is in bytes. `dsguard shard SRC --to tfrecord` gives files that can be "
            "streamed.",
        ),
        Symptom(
            ("only accept record less than 2^29 bytes",),
            ("One record is 512 MiB or more, which RecordIO cannot hold.",),
        ),
    ),
)

SLOW_LAYOUT = Rule(
    "slow-layout",
    summary="Chunking that makes row reads slow",
    finds=f"HDF5 arrays in which reading one row touches over 2 MiB and over {_WASTE} times the row, and "
    "Parquet row groups over 1 GiB.",
    hurts="A shuffling loader reads one row at a time, and each read loads and inflates every chunk that "
    "the row lies in. Nothing fails; the GPU just waits.",
    fix="`dsguard shard SRC` writes a copy in small chunks of whole rows.",
    severity="Warning. A note for Caffe, which reads each file once.",
    check=_slow_layouts,
    remedy=lambda fault: fault.shard(),
)
