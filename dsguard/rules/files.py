"""Files that are missing, in the way, badly listed or not read."""

from dsguard.model.finding import UNCHECKED
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault, remove_records

# Only the list's author knows what was meant.
_BY_HAND = ("space-in-path", "non-integer-label", "extra-cells", "open-quote")


def _leave_out(fault: Fault) -> str | None:
    if fault.severity != "error":
        return None
    return remove_records(fault) if fault.of_records or not fault.dataset.records else fault.drop()


def _clear_away(fault: Fault) -> str | None:
    if fault.dataset.format not in ("folder", "list"):
        return fault.shard()
    return fault.fix() if fault.cause in ("litter", "not-an-image") else None


FILE_MISSING = Rule(
    "file-missing",
    summary="A listed image, shard, linked file or virtual source that is not there",
    finds="List entries and links that lead nowhere, gaps in shard numbers, and HDF5 external links, "
    "external storage and virtual sources whose file is gone.",
    hurts="The loader stops at the entry. A missing virtual source is worse: HDF5 returns fill values and "
    "no error.",
    fix="If every entry is missing, give the folder that the paths start from with `--root`. Otherwise "
    "restore the files, or take the entries out of a list with `dsguard fix PATH --apply`.",
    severity="Error.",
    remedy=_leave_out,
    symptoms=(
        Symptom(
            ("Could not open or find file", "cv_img.data Could not load"),
            (
                "The list names a file that is missing, or root_folder is wrong.",
                "The list has a blank line, a tab before the label or a space after it.",
                "The image is damaged, or is a GIF.",
            ),
            "caffe",
            also=("list-syntax", "image-undecodable"),
        ),
        Symptom(
            ("unable to open external",),
            ("An HDF5 file points to another file that was not copied with it.",),
        ),
        Symptom(
            ("No such file or directory",),
            (
                "A list names an image or shard that is not there.",
                "Relative paths start from another folder.",
            ),
            example="No such file or directory: 'train/cat/1.jpg'",
            pattern=r"(?i)\.(jpe?g|png|bmp|webp|tiff?|h5|hdf5|rec|idx|tar|tfrecords?|parquet|np[yz])\b",
        ),
    ),
)

STRAY_FILE = Rule(
    "stray-file",
    summary="Files among the data that are not data",
    finds="macOS `._` companions, `.DS_Store`, `Thumbs.db` and other files in image folders and archives "
    "that are no records.",
    hurts="A loader that takes every file, or every name that ends in .jpg, tries to decode them.",
    fix="`dsguard fix PATH --apply` moves them to a quarantine outside the class folders, and `--undo` "
    "brings them back. A copy of an archive by `dsguard shard` leaves them out.",
    severity="Note.",
    remedy=_clear_away,
    symptoms=(
        Symptom(
            ("Bud1",),
            ("A macOS .DS_Store file was taken for an image.",),
            example="starting with '\\000\\000\\000\\001Bud1'",
            pattern=r"(001|\x01)Bud1",
        ),
        Symptom(
            ("/._",),
            ("A macOS `._` companion, which holds metadata and no picture, was taken for an image.",),
            example="Error while reading image faces/._a.png",
            pattern=r"(?i)(error|exception|cannot|fail).*/\._",
        ),
    ),
)

LIST_SYNTAX = Rule(
    "list-syntax",
    summary="List lines that a framework misreads",
    finds="Blank lines, tabs, trailing spaces, spaces in paths, a byte-order mark, Windows line ends and "
    "labels that are not integers. dsguard itself reads all of them as they were meant.",
    hurts="Caffe splits a line at its last space, so a tab or a trailing space becomes part of the path, "
    "and it reads the label `cat` as 0. Darknet keeps the carriage return in the path.",
    fix="`dsguard fix PATH --apply` rewrites the list and keeps the old one for `--undo`. Rename files with "
    "spaces, and replace words with class numbers, yourself.",
    severity="Error where the framework named by `--for` misreads the line; otherwise at most a warning.",
    remedy=lambda fault: None if fault.cause in _BY_HAND else fault.fix(),
    symptoms=(
        Symptom(
            ("annot load image",),
            (
                "The list has Windows line ends, and the carriage return is taken as part of the path.",
                "The image is missing.",
            ),
            also=("file-missing",),
        ),
        Symptom(
            ("Bad ImageList format",), ("A line of the .lst has fewer labels than label_width.",), "mxnet"
        ),
    ),
)

NOT_CHECKED = Rule(
    UNCHECKED,
    summary="Anything that could not be checked, and why",
    finds="Files that could not be opened or read, records that ran out of time, and formats whose extra is "
    "not installed.",
    hurts="Nothing is known about that data, so the scan is incomplete and exits with 3, whatever "
    "`--ignore` says.",
    fix="Remove the cause that the message names and scan again, or leave the files out with `--exclude`.",
    severity="Warning.",
)
