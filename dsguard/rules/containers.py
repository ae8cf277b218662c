"""Damage to the files that hold the records."""

from collections.abc import Iterator

from dsguard.model.finding import Finding
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene


def _salvage(fault: Fault) -> str | None:
    """With no record left there is nothing to salvage, and the message says to fetch the file again."""
    if fault.cause == "checksum":
        # A copy would give the changed bytes a checksum of their own.
        return None
    return fault.drop() if fault.dataset.records and (fault.of_records or fault.severity == "error") else None


def _missing_indexes(scene: Scene) -> Iterator[Finding]:
    for part in scene.dataset.parts:
        if part.format == "recordio" and not part.indexed:
            yield scene.finding(
                INDEX_MISMATCH.name, "latent", "has no .idx", file=part.path, cause="no-index"
            )


def _reindex(fault: Fault) -> str | None:
    """A new index for a damaged file would hide the records that it has lost."""
    damaged = any(finding.rule == CONTAINER_CORRUPT.name for finding in fault.dataset.facts.findings)
    if fault.cause == "moved-shards" or (fault.dataset.format == "recordio" and not damaged):
        return fault.fix()
    return _salvage(fault)


_CUT = "The file is cut off: a download, copy or write stopped short."
_PLACEHOLDER = "The file is a Git LFS pointer, a web page or empty, and not the data."

CONTAINER_CORRUPT = Rule(
    "container-corrupt",
    summary="A cut-off or damaged file, chunk, page or frame",
    finds="A container that ends early, fails a checksum or has broken framing, and a Git LFS pointer or web "
    "page in its place. Records that the damage hides keep their numbers.",
    hurts="The loader stops when it gets there, which can be hours into the run. A cut-off LMDB kills it "
    "with a bus error. A tar or TFRecord file that is cut between records just ends, and the rest is never "
    "trained on.",
    fix="Fetch or write the file again if you can. Otherwise `dsguard shard SRC --drop-bad` copies every "
    "record that can still be read, and lists the lost ones in the manifest.",
    severity="Error.",
    remedy=_salvage,
    symptoms=(
        Symptom(("truncated file: eof",), (_CUT,)),
        Symptom(
            ("file signature not found",),
            (_PLACEHOLDER, "The file is of another format, or its start is damaged."),
        ),
        Symptom(
            ("inflate() failed", "filter returned failure during read"),
            (
                "A compressed HDF5 chunk or a compressed stream is damaged.",
                "A plain TFRecord file is read with a compression_type.",
                "One open HDF5 file is shared by forked loader workers, which is not the data.",
            ),
            elsewhere="Open the file inside each worker, and check compression_type.",
        ),
        Symptom(
            ("file is already open for write", "unable to lock file"),
            ("Another process is writing the file.", "Its writer died, and left it marked as open."),
            elsewhere="Wait for the writer. On a file system without locks, set HDF5_USE_FILE_LOCKING=FALSE.",
        ),
        Symptom(
            ("Failed opening HDF5 file",),
            ("The source list names a file that is missing, or a path with a space in it.", _CUT),
            "caffe",
            also=("file-missing", "list-syntax"),
            elsewhere="Relative paths in the list start from Caffe's working directory.",
        ),
        Symptom(
            ("Bus error", "SIGBUS"),
            (
                "An LMDB or another mapped file is cut off, and a read went past its end.",
                "Loader workers ran out of shared memory, which is not the data.",
            ),
            elsewhere="Look at the size of /dev/shm. Docker's default is 64 MB; --shm-size raises it.",
        ),
        Symptom(("MDB_CORRUPTED", "MDB_PAGE_NOTFOUND"), (_CUT, "A page of the database is damaged.")),
        Symptom(
            (
                "Invalid RecordIO",
                "Inavlid RecordIO",
                "RecordIOWriter::kMagic",
                "file do not align by 4 bytes",
            ),
            (
                _CUT,
                "The .idx belongs to another version of the .rec.",
                "A frame is damaged, or the tail is zeros.",
            ),
            also=("index-mismatch",),
        ),
        Symptom(
            ("size >= sizeof(header)", "Cannot find any files that matches the URI pattern"),
            ("The .rec is empty or missing, or has a record too short for an image header.",),
            "mxnet",
            also=("file-missing", "unsupported"),
        ),
        Symptom(
            ("corrupted record at", "truncated record at"),
            (
                "The file is compressed and is read without compression_type, if the offset is 0.",
                "A record is damaged or cut off.",
                "The file is not a TFRecord file, but matches the pattern of names.",
            ),
            "tensorflow",
            also=("unsupported",),
            elsewhere="If the offset changes from run to run, suspect the RAM, the page cache or the "
            "network mount.",
        ),
        Symptom(
            (
                "unexpected end of data",
                "Corrupted tar file",
                "Compressed file ended before the end-of-stream",
            ),
            (
                _CUT,
                "The tar is compressed, and the reader is DALI.",
                "The connection broke while the shard was streamed.",
            ),
            also=("unsupported",),
            pattern=r"^(?!.*codec can't decode)",
        ),
        Symptom(
            ("duplicate file name in tar file",), ("A sample has one field twice, such as a.jpg and a.JPG.",)
        ),
        Symptom(
            (
                "Parquet magic bytes not found",
                "File is not a zip file",
                "Bad CRC-32 for file",
                "Failed to read all data for array",
            ),
            (_CUT, _PLACEHOLDER),
        ),
    ),
)

INDEX_MISMATCH = Rule(
    "index-mismatch",
    summary="An index that disagrees with its data",
    finds="Index entries that point at no record, records that the index leaves out, repeated keys and "
    "offsets, and key lists or identity ranges that the data does not bear out.",
    hurts="Readers trust the index. They crash on a wrong offset, get None for a missing key, or silently "
    "skip the records that are left out.",
    fix="`dsguard fix PATH --apply` rebuilds a RecordIO index from the data, unless that would hide records "
    "lost to a cut. `dsguard shard SRC --drop-bad` writes a copy with a new index.",
    severity="Error. A .rec with no index is a finding only with `--for dali`.",
    check=_missing_indexes,
    remedy=_reindex,
    symptoms=(
        Symptom(
            ("'NoneType' object has no attribute '__getitem__'", "offset is outside of the archive file"),
            ("The index points past the end of the data, because the data file is cut off.",),
            also=("container-corrupt",),
            elsewhere="Any None gives this message. Follow the traceback to see whether it came from a "
            "reader.",
        ),
        Symptom(
            ("KeyError: 0",),
            ("The loader reads key 0 as an InsightFace header, and the .idx has no such key.",),
            pattern=r"KeyError: 0\b(?!\.)",
            elsewhere="Any dictionary or pandas index gives this message. Follow the traceback.",
        ),
        Symptom(
            (
                "index file doesn't contain any indices",
                "Content of index files should not be empty",
                "Error reading from a file",
            ),
            ("The index is empty, or belongs to another version of the data.",),
            "dali",
        ),
        Symptom(
            ("fail to find imagelabel for id",),
            ("The .lst is not the one that the .rec was packed from.",),
            "mxnet",
        ),
    ),
)
