"""What the data path must hold in memory. These are lower bounds."""

from collections.abc import Iterator

from dsguard.model.facts import Fact
from dsguard.model.finding import Finding, Severity
from dsguard.model.parts import Part
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault
from dsguard.rules.footprints import decoded_bytes, input_elements, typical
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural, size

_FLOAT32 = 4
_LOWER_BOUND = "This is a lower bound that leaves out the model"


def _check(scene: Scene) -> Iterator[Finding]:
    memory, device = scene.options.memory, scene.options.device_memory
    if memory and scene.dataset.batched:
        yield from _pieces(scene, memory)
        if not scene.verdict("whole-file"):
            yield from _queue(scene, memory)
    if device and scene.dataset.batched:
        yield from _input_batch(scene, device)


def _as_float32(part: Part) -> int:
    return _FLOAT32 * sum(array.elements for array in row_arrays(part))


def _pieces(scene: Scene, memory: int) -> Iterator[Finding]:
    """Files and row groups that a loader takes in one piece."""
    over = f"over --memory {size(memory)}. {_LOWER_BOUND}"
    whole = scene.verdict("whole-file")
    for part in scene.dataset.parts:
        needed = _as_float32(part)
        piece = max((array.touched or 0 for array in row_arrays(part)), default=0)
        if needed > memory and (whole or (part.format == "hdf5" and not scene.options.framework)):
            who = (
                f"{scene.framework.title} {whole.effect}"
                if whole
                else "a loader that takes it whole as float32, as Caffe does, needs"
            )
            message = f"{who}: {needed // _FLOAT32:,} elements x 4 bytes = {size(needed)}, {over}"
            yield Finding(
                MEMORY_BUDGET.name,
                "error" if whole else "warning",
                message,
                scene.dataset.path,
                part.path,
                cause="whole-file",
            )
        elif piece > memory:
            what = "its largest row group" if part.format == "parquet" else "what one row's read touches"
            message = f"{what} is {size(piece)}, {over}"
            severity: Severity = "error" if part.format == "parquet" else "warning"
            yield scene.finding(MEMORY_BUDGET.name, severity, message, file=part.path, cause="piece")


def _queue(scene: Scene, memory: int) -> Iterator[Finding]:
    """The batches that are kept ready, and the records that would not fit beside them."""
    options = scene.options
    decoded = decoded_bytes(scene.facts)
    cropped = options.crop and scene.facts.get(Fact.HEIGHT) is not None
    each = input_elements(scene) if cropped else typical(decoded)
    batch, workers = options.batch_size or 1, max(options.loader_workers, 1)
    prefetch = scene.framework.prefetch if options.loader_workers else 1
    held = each * batch * workers * prefetch
    # A record that is too large only beside the others is to blame only if it is far from typical.
    unusual = (decoded > 4 * typical(decoded)) & (decoded <= memory)
    if held > memory:
        largest = int(decoded[unusual].max(initial=each))
        fits = (memory - largest + each) // (each * workers * prefetch)
        message = (
            f"the loader holds {size(each)} a decoded record x batch {batch:,} x "
            f"{plural(workers, 'worker')} x prefetch {prefetch} = {size(held)}, over --memory "
            f"{size(memory)}. {_LOWER_BOUND}. "
            + (f"Use a batch of at most {fits:,}" if fits else "Use fewer workers or smaller records")
        )
        yield scene.finding(MEMORY_BUDGET.name, "error", message, cause="queue")
    over = f"--memory {size(memory)}, so the run is killed when it gets here. {_LOWER_BOUND}"
    if each <= memory:
        summary = scene.summary(MEMORY_BUDGET.name, "error", "", "record")
        yield from scene.listed(
            summary, decoded > memory, decoded, lambda need: f"decodes to {size(need)}, over {over}"
        )
    if held <= memory:
        crowded = unusual & (decoded > memory - held + each)
        summary = scene.summary(MEMORY_BUDGET.name, "error", "", "crowded")
        beside = f"which with {size(held - each)} of other records is over {over}"
        yield from scene.listed(summary, crowded, decoded, lambda need: f"decodes to {size(need)}, {beside}")


def _input_batch(scene: Scene, device: int) -> Iterator[Finding]:
    batch, each = scene.options.batch_size or 1, input_elements(scene)
    needed = batch * each * _FLOAT32
    if needed > device:
        fits = device // (each * _FLOAT32)
        message = (
            f"the input batch is {batch:,} x {each:,} elements x 4 bytes = {size(needed)}, over "
            f"--device-memory {size(device)}. {_LOWER_BOUND}. "
            + (f"Use a batch of at most {fits:,}" if fits else "Use smaller inputs")
        )
        yield scene.finding(MEMORY_BUDGET.name, "error", message, cause="device")


def _remedy(fault: Fault) -> str | None:
    """Shards take half of the memory, which leaves the other half to the model."""
    room = (fault.options.memory or 0) // 2
    if fault.cause == "whole-file":
        arrays = row_arrays(max(fault.dataset.parts, key=_as_float32))
        rows = room // (_FLOAT32 * sum(array.row_elements for array in arrays))
        stored = rows * sum(array.row_elements * array.itemsize for array in arrays)
        return fault.shard("--max-bytes", stored, "--shuffle") if rows else None
    if fault.cause == "piece":
        return fault.shard("--max-bytes", room)
    return fault.drop() if fault.cause == "record" else None


MEMORY_BUDGET = Rule(
    "memory-budget",
    summary="Data that cannot fit `--memory` or `--device-memory`",
    finds="For `--memory`: an HDF5 file that Caffe loads whole as float32, a Parquet row group, the decoded "
    "records that one process keeps ready (record x batch x workers x prefetch), and single records that "
    "would not fit beside those. For `--device-memory`: the input batch as float32. Images count at "
    "`--crop` if it is given, and otherwise at their median size. All of these are lower bounds that leave "
    "out the model.",
    hurts="The kernel kills the process with no message but `Killed`, and when one large record is the "
    "cause, that happens late.",
    fix="Use the batch size that the message gives, or fewer workers. `dsguard shard SRC --max-bytes SIZE` "
    "makes smaller files and row groups.",
    severity="Error. A whole HDF5 file is a warning without `--for caffe`.",
    check=_check,
    remedy=_remedy,
    symptoms=(
        Symptom(
            ("Killed", "oom-kill", "SIGKILL"),
            (
                "The host ran out of memory. At the same iteration in every run, that is usually not the "
                "data but something periodic: in texture_nets it was the copy of the network made for a "
                "checkpoint.",
                "A leak, such as losses kept with their graphs, if memory grows with every step. That is "
                "not the data.",
                "One record decodes to far more than the rest, if the iteration changes with the shuffle.",
                "The loader holds too much: a whole HDF5 file, a row group, or the batches of many workers.",
            ),
            needs=("--memory", "--batch-size"),
            also=("image-oversized",),
            elsewhere="Confirm the kill with `dmesg -T`. Compare the iteration with the checkpoint and "
            "validation intervals, and log the process's memory at each step.",
            pattern=r"(?<![\w-])Killed(?!\w)|OOMKilled|oom-kill|SIGKILL|^killed$|: killed ",
        ),
        Symptom(
            (
                "cudaSuccess (2 vs. 0)",
                "CUDA out of memory",
                "CUDA error: out of memory",
                "cudaMalloc failed",
                "OOM when allocating tensor",
                "cuda runtime error (2)",
            ),
            (
                "GPU memory ran out. The model's activations for this batch size do not fit, which is not "
                "the data.",
                "Another process holds part of the GPU's memory.",
                "The inputs are larger than the model was sized for, or one of them is.",
            ),
            needs=("--device-memory", "--batch-size"),
            elsewhere="Look at `nvidia-smi`, and lower the batch size, that of the test phase too. "
            "Accumulate gradients (Caffe's iter_size) to keep the effective batch, or lower the learning "
            "rate with it.",
        ),
        Symptom(
            ("host allocation of size",),
            (
                "Caffe loads each HDF5 file whole as float32, and one does not fit. A negative size is a "
                "32-bit overflow.",
            ),
            "caffe",
            needs=("--memory",),
            also=("array-oversized",),
        ),
        Symptom(
            ("std::bad_alloc", "MemoryError", "Cannot allocate memory"),
            (
                "The host ran out of memory, for the model or for an array that is loaded whole.",
                "A RecordIO index points past the end of its file.",
            ),
            needs=("--memory",),
            also=("index-mismatch",),
            elsewhere="The traceback shows which allocation failed.",
            pattern=r"^(?!.*OutOfMemoryError)",
        ),
    ),
)
