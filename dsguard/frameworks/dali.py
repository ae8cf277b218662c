"""NVIDIA DALI: its readers, and its image decoder on the CPU."""

from collections.abc import Mapping

from dsguard.frameworks.base import Framework, Verdict, copes, fails, may_fail
from dsguard.frameworks.shares import Shares, ranges
from dsguard.model.dataset import Dataset
from dsguard.model.options import Options

_NOT_DECODED = fails("stops with `nvImageCodec failure`")


class Dali(Framework):
    name = "dali"
    title = "DALI"
    wraps = True
    batch_elements = None
    verdicts: Mapping[str, Verdict] = {
        "GIF": _NOT_DECODED,
        "AVIF": _NOT_DECODED,
        "HEIF": _NOT_DECODED,
        "no-end-marker": _NOT_DECODED,
        "no-iend": _NOT_DECODED,
        "stray-bytes": _NOT_DECODED,
        "odd-channels": copes("converts each image as it loads it"),
        "empty-class": may_fail("still gives it a class number"),
        "class-numbers": fails("numbers the classes of each split anew"),
        "whole-array": copes("has no such limit"),
        "missing-field": fails("silently gives an empty tensor for it"),
        "lmdb-1.0": fails("stops with `LMDB Error: Invalid argument`"),
        "not-datums": may_fail("reads only Caffe Datums and Caffe2 tensors"),
        "not-image-records": fails("takes the first 24 bytes of each record for an image header"),
        "recordio/no-index": fails("needs one"),
        "compressed-tar": fails("stops with `Corrupted tar file`"),
        "compressed-tfrecord": fails("reads only uncompressed files"),
        "uneven-steps": may_fail("leaves the others waiting, unless pad_last_batch is set"),
        "idle-process": fails("stops because it needs at least as many samples as shards"),
    }

    def divide(self, dataset: Dataset, options: Options) -> Shares:
        return ranges(dataset.records, options.world_size)

    def underfilled(self, dataset: Dataset, records: int, batch: int, drop_last: bool) -> Verdict:
        if drop_last:
            return fails("drops that batch and takes no step")
        return may_fail("wraps round, so a step sees some records twice")


FRAMEWORK = Dali()
