"""TensorFlow 2: tf.data, tf.io.decode_image and Keras's image_dataset_from_directory."""

from collections.abc import Mapping

from dsguard.frameworks.base import Framework, Verdict, copes, fails, may_fail
from dsguard.frameworks.shares import Shares, ranges, whole_files
from dsguard.model.dataset import Dataset
from dsguard.model.options import Options

_UNKNOWN_FORMAT = fails("stops with `Unknown image file format`")
_NOT_BATCHED = fails("stops with `Cannot add tensor to the batch`")


class TensorFlow(Framework):
    name = "tensorflow"
    title = "TensorFlow"
    process = "worker"
    batch_elements = None
    prefetch = 1
    folder_suffixes = (".bmp", ".gif", ".jpeg", ".jpg", ".png")
    verdicts: Mapping[str, Verdict] = {
        "TIFF": _UNKNOWN_FORMAT,
        "PNM": _UNKNOWN_FORMAT,
        "AVIF": _UNKNOWN_FORMAT,
        "HEIF": _UNKNOWN_FORMAT,
        "JPEG 2000": _UNKNOWN_FORMAT,
        "misnamed BMP": fails("stops in decode_jpeg and decode_png, though decode_image reads it"),
        "no-end-marker": fails("stops with `Invalid JPEG data`"),
        "no-iend": fails("stops with `Invalid PNG data`"),
        "class-numbers": fails("numbers the classes of each split anew"),
        "whole-array": may_fail("has no such limit, but takes no array of 2 GB as a constant"),
        "compressed-tfrecord": copes("says `corrupted record at 0` unless compression_type is given"),
        "row-shapes": _NOT_BATCHED,
        "odd-shape": _NOT_BATCHED,
        "missing-field": fails(
            "stops with `Feature is required but could not be found`, unless it has a default"
        ),
        "idle-process": may_fail("needs a file for each worker, unless it shards by DATA"),
    }

    def divide(self, dataset: Dataset, options: Options) -> Shares:
        """tf.data reads a worker's files in threads that feed the same batches."""
        if dataset.format == "tfrecord":
            return whole_files(dataset, options.world_size)
        return ranges(dataset.records, options.world_size)

    def underfilled(self, dataset: Dataset, records: int, batch: int, drop_last: bool) -> Verdict:
        if drop_last:
            return fails("drops that batch and says `Your input ran out of data`")
        return may_fail("takes one short step an epoch, and none with drop_remainder")


FRAMEWORK = TensorFlow()
