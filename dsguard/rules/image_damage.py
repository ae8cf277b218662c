"""Images that do not decode, or decode to something other than what was saved."""

from collections.abc import Iterator

import numpy as np

from dsguard.model.facts import Fact
from dsguard.model.finding import Finding
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.commands import Fault, remove_records
from dsguard.rules.scene import Scene
from dsguard.sniff import ENCODINGS
from dsguard.text import plural


def _refused_encodings(scene: Scene) -> Iterator[Finding]:
    encodings = scene.facts.get(Fact.ENCODING)
    if encodings is None:
        return
    for code, name in enumerate(ENCODINGS):
        verdict = scene.verdict(name)
        if verdict and (count := int(np.count_nonzero(marked := (encodings == code) & scene.fine))):
            message = f"has {plural(count, name + ' image')}"
            summary = scene.summary(IMAGE_UNDECODABLE.name, "latent", message, name)
            yield from scene.listed(
                summary, marked, encodings, lambda code: f"is in {ENCODINGS[code]} format", most=10
            )


def _remove(fault: Fault) -> str | None:
    return None if fault.severity == "note" else remove_records(fault)


_REMOVE = (
    "Fetch the images again, or take them out: `dsguard fix PATH --apply` quarantines loose files, and "
    "`dsguard shard SRC --drop-bad` copies a container without them."
)
_CUT = "An image is cut off: its download or copy stopped short."
_NO_IMAGE = "A file is empty, or is a web page, a Git LFS pointer or a macOS `._` file under an image's name."
_OTHER_FORMAT = "An image is in a format that this decoder lacks, whatever its name says."

IMAGE_UNDECODABLE = Rule(
    "image-undecodable",
    summary="An image that a loader fails on",
    finds="Bytes that are no image, with what they really are; images that end early or whose data is "
    "invalid; and with `--for`, sound images in a format that the framework cannot decode, such as GIF for "
    "MXNet.",
    hurts="The run stops when the image is first drawn, often hours in, and the message rarely names it.",
    fix=_REMOVE,
    severity="Error. A sound image that only one reader refuses is a warning, until `--for` names that "
    "reader.",
    check=_refused_encodings,
    remedy=_remove,
    symptoms=(
        Symptom(
            ("!dst.empty()",),
            ("A JPEG or PNG has a readable header and a cut-off or damaged body.",),
            "mxnet",
            also=("image-damaged",),
        ),
        Symptom(
            (
                "!res.empty()",
                "Broken image filename",
                "Invalid image file. Only supports",
                "Input cannot be an empty buffer",
            ),
            (_NO_IMAGE, _CUT, "An image is a GIF or WebP, which MXNet cannot decode."),
            "mxnet",
        ),
        Symptom(
            ("!ssize.empty()", "!buf.empty()", "!_src.empty()", "Error while reading image"),
            (_NO_IMAGE, _CUT, "A listed image is missing."),
            also=("file-missing", "stray-file"),
        ),
        Symptom(
            ("'NoneType' object has no attribute 'shape'",),
            ("OpenCV returned None for an image that is missing or damaged.",),
            also=("file-missing", "image-damaged"),
            elsewhere="Any None gives this message. Follow the traceback to see whether it came from imread.",
        ),
        Symptom(
            ("SIGFPE", "Floating point exception"),
            ("MXNet's ImageRecordIter resized an image that did not decode.",),
            elsewhere="Any integer division by zero in native code gives this signal.",
        ),
        Symptom(
            ("Could not decode datum", "img_height >= crop_size (0 vs.", "height <= img_height"),
            (
                "An encoded Datum does not decode. The size check that fails next is only its consequence.",
                "An image is smaller than the others.",
            ),
            "caffe",
            also=("shape-mismatch",),
        ),
        Symptom(
            (
                "image file is truncated",
                "Truncated File Read",
                "Image is incomplete or truncated",
                "Out of bound read in decode_png",
                "broken data stream when reading image",
            ),
            (_CUT,),
            also=("image-damaged",),
        ),
        Symptom(
            ("unpack requires a buffer of",),
            (
                "A PNG ends where its next chunk should start.",
                "A RecordIO record is too short for its header.",
            ),
            elsewhere="Any short read gives this message. Follow the traceback.",
        ),
        Symptom(
            (
                "cannot identify image file",
                "[dummy_label]",
                "Unsupported image file. Only",
                "Expected a non empty file",
            ),
            (_NO_IMAGE, _OTHER_FORMAT),
            also=("image-format-mismatch", "stray-file"),
        ),
        Symptom(
            (
                "Unknown image file format",
                "Input is empty.",
                "jpeg::Uncompress failed",
                "Invalid JPEG data",
                "Invalid PNG data",
            ),
            (_NO_IMAGE, _CUT, _OTHER_FORMAT),
            "tensorflow",
            also=("image-format-mismatch",),
        ),
        Symptom(
            ("nvImageCodec failure", "Failed to decode sample", "File mapping failed"),
            (_NO_IMAGE, _CUT, "An image is a GIF, or a JPEG with stray bytes that other decoders pass over."),
            "dali",
            also=("image-damaged",),
        ),
    ),
)

IMAGE_DAMAGED = Rule(
    "image-damaged",
    summary="An image that decodes although data is missing, invalid or left over",
    finds="JPEG data that ends early or does not end on its last block, PNG chunks with a wrong checksum, "
    "missing end markers, and metadata that readers trip over.",
    hurts="Pillow and OpenCV return a picture with gray or shifted blocks and no error, so the model trains "
    "on it. Stricter decoders stop the run.",
    fix=_REMOVE,
    severity="Error where picture data is damaged. Where only the framing is, `--for` decides.",
    remedy=_remove,
    symptoms=(
        Symptom(
            ("Premature end of data segment", "Premature end of JPEG file", "bad Huffman code"),
            ("A JPEG has lost data. The decoder fills in gray and training goes on.",),
        ),
        Symptom(
            ("extraneous bytes before marker",),
            (
                "A JPEG has stray bytes between its segments.",
                "Its scan is damaged, and ends before its data does.",
            ),
        ),
        Symptom(
            ("libpng error", "broken PNG file"),
            ("A PNG is cut off, or has a chunk that fails its checksum.",),
            also=("image-undecodable",),
            elsewhere="If another file fails each time, suspect the RAM or the network mount.",
        ),
        Symptom(("not a TIFF file (header",), ("An image has an empty or invalid EXIF block.",)),
        Symptom(
            ("codec can't decode byte",),
            ("An image has XMP metadata that is not UTF-8.", "A list or label file is in another encoding."),
            elsewhere="Any text in another encoding gives this message. Look for getexif in the traceback.",
        ),
        Symptom(
            ("ZeroDivisionError",),
            (
                "An image has an EXIF fraction with a denominator of 0.",
                "The loader gave no batch to average over.",
            ),
            also=("batch-underfill",),
            elsewhere="Any division by zero gives this message. Look for EXIF or len(loader) in the "
            "traceback.",
        ),
    ),
)
