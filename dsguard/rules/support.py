"""Sound data that a framework cannot read."""

from collections.abc import Iterator

from dsguard.model.finding import Finding, Severity
from dsguard.model.parts import ArrayInfo, Part
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural, some

_BUILT_IN_FILTERS = ("gzip", "deflate", "shuffle", "fletcher32", "szip", "nbit", "scaleoffset")
_INTEGERS = ("int", "uint")
_NUMBERS = (*_INTEGERS, "float")
# A copy by dsguard lacks these.
_CURED_BY_COPY = ("hdf5-2.0", "lmdb-1.0", "compressed-tar", "compressed-tfrecord")


def _check(scene: Scene) -> Iterator[Finding]:
    """Shards are written alike, so only errors are reported for more than the first."""
    seen = set()
    for part in scene.dataset.parts:
        for cause, array, severity, message in _traits(scene, part):
            finding = scene.finding(
                UNSUPPORTED.name, severity, message, file=part.path, array=array, cause=cause
            )
            if finding.severity == "error" or (cause, array) not in seen:
                seen.add((cause, array))
                yield finding
    yield from _skipped_files(scene)


def _traits(scene: Scene, part: Part) -> Iterator[tuple[str, str | None, Severity, str]]:
    for cause, message in part.traits.items():
        yield cause, None, "latent", message
    if part.format == "hdf5" and part.batched:
        for array in row_arrays(part):
            for cause, severity, message in _array_traits(scene, part, array):
                yield cause, array.name, severity, message


def _array_traits(scene: Scene, part: Part, array: ArrayInfo) -> Iterator[tuple[str, Severity, str]]:
    if plugins := [name for name in array.filters if name.lower() not in _BUILT_IN_FILTERS]:
        lacking = "only h5py has built in" if plugins == ["lzf"] else "readers need a plug-in for"
        yield "plugin-filter", "note", f"is compressed with {some(plugins)}, which {lacking}; all read gzip"
    if "/" in array.name.strip("/"):
        yield "in-group", "latent", "lies inside a group"
    if array.dtype.startswith(_INTEGERS) and not array.is_label:
        yield "integers", "latent", f"holds integers ({array.dtype})"
    elif not array.dtype.startswith(_NUMBERS):
        # Text beside inputs and labels is most likely their names, which no layer asks for.
        numbers = sum(other.dtype.startswith(_NUMBERS) for other in row_arrays(part))
        if array.dtype == "string" and not array.is_label and numbers > 1 and scene.verdict("not-numbers"):
            yield "names", "warning", f"holds strings, which {scene.framework.title} cannot load as a top"
        else:
            yield (
                "not-numbers",
                "latent",
                f"holds {array.dtype} values, not numbers (store them as uint8 or float32)",
            )


def _skipped_files(scene: Scene) -> Iterator[Finding]:
    """Images that the framework's own folder loader passes over."""
    taken, loose = scene.framework.folder_suffixes, scene.dataset.parts[0].loose
    if taken and loose and scene.dataset.format == "folder" and scene.dataset.classes:
        skipped = [name for name in loose.names.texts() if not name.lower().endswith(taken)]
        if skipped:
            message = (
                f"{scene.framework.title}'s folder loader silently skips {plural(len(skipped), 'image')}, "
                f"by ending: {some(skipped, 3)}"
            )
            yield scene.finding(UNSUPPORTED.name, "warning", message, cause="skipped-files")


def _remedy(fault: Fault) -> str | None:
    return fault.shard() if fault.cause in _CURED_BY_COPY and fault.severity == "error" else None


UNSUPPORTED = Rule(
    "unsupported",
    summary="Sound data that the framework cannot read",
    finds="With `--for`: HDF5 filters, types, groups and file versions that Caffe lacks, LMDB 1.0 files, "
    "values that are not Datums or image records, and compressed files for DALI.",
    hurts="The data opens in Python and looks fine, and the run stops at its first read with a message that "
    "suggests damage.",
    fix="`dsguard shard SRC` writes file versions that every reader takes. Write an HDF5 array again with "
    "gzip or as numbers. If the network does not read the array, name those that it does with `--arrays`.",
    severity="Error where the framework named by `--for` fails. Without it, an HDF5 filter plug-in is a "
    "note.",
    check=_check,
    remedy=_remedy,
    symptoms=(
        Symptom(
            ("is not registered", "can't open directory ("),
            ("An HDF5 array uses a compression filter that this reader lacks. The file is not damaged.",),
            example="required filter 'lzf' is not registered",
            pattern=r"filter|can't open directory",
            elsewhere="In Python, `import hdf5plugin` before opening the file.",
        ),
        Symptom(
            ("Failed to read float dataset", "Failed to read double dataset"),
            (
                "The array uses lzf or another filter that Caffe's HDF5 lacks.",
                "A compressed chunk is damaged.",
            ),
            "caffe",
            also=("container-corrupt",),
        ),
        Symptom(
            ("Unsupported datatype class", "Expected float or double data"),
            (
                "An array holds bools, strings or compound values.",
                "It holds integers, and this Caffe is from before 2015.",
            ),
            "caffe",
        ),
        Symptom(
            (
                "Failed to find HDF5 dataset",
                "Failed to get dataset ndims",
                "ndims >= min_dim",
                "kMaxBlobAxes",
            ),
            (
                "No array in the root group has the name of the layer's top.",
                "The file was written in HDF5 2.0's format.",
                "The array is a scalar, or has over 32 axes.",
            ),
            "caffe",
            elsewhere="Compare the layer's top names with the arrays that the scan prints.",
        ),
        Symptom(
            ("MDB_INVALID", "MDB_VERSION_MISMATCH", "LMDB Error: Invalid argument"),
            (
                "The file was written by LMDB 1.0, and the reader has 0.9.",
                "It is cut off, or is no LMDB file.",
            ),
            also=("container-corrupt",),
        ),
        Symptom(
            ("is already open in this process",),
            ("The loader opens one LMDB twice in a process, which is not the data.",),
            elsewhere="Open it once in each worker, after the fork, and share that handle.",
        ),
        Symptom(
            ("datum_channels > 0", "Error while parsing Caffe file"),
            (
                "A value is not a Datum: a count key, a bare image or a pickle.",
                "An image was stored without the `encoded` flag.",
            ),
            "caffe",
        ),
    ),
)
