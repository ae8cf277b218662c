"""BVLC Caffe 1.0: the HDF5Data, Data and ImageData layers."""

from collections.abc import Mapping

from dsguard.frameworks.base import Framework, Verdict, copes, fails, may_fail
from dsguard.frameworks.shares import Shares, ranges
from dsguard.model.dataset import Dataset
from dsguard.model.options import Options

_NOT_LOADED = fails("stops with `Could not load`")
_NOT_DECODED = fails("cannot decode it")


class Caffe(Framework):
    name = "caffe"
    title = "Caffe"
    process = "solver"
    wraps = True
    prefetch = 4
    max_pixels = 1 << 30
    verdicts: Mapping[str, Verdict] = {
        "GIF": _NOT_DECODED,
        "AVIF": _NOT_DECODED,
        "HEIF": _NOT_DECODED,
        "no-iend": _NOT_DECODED,
        "opencv-refuses": _NOT_DECODED,
        "no-end-marker": may_fail("prints a warning and reads it"),
        "pillow-refuses": copes("decodes with OpenCV"),
        "under-crop": fails("stops with `Check failed: datum_height >= crop_size`"),
        "list/blank-line": _NOT_LOADED,
        "list/tab-separator": _NOT_LOADED,
        "list/trailing-space": _NOT_LOADED,
        "list/bom": _NOT_LOADED,
        "utf-16": fails("cannot read it"),
        "list/non-integer-label": fails("silently reads 2.7 as 2 and a word as 0"),
        "list/space-in-path": may_fail("misreads it in versions from before 2016"),
        "hdf5/space-in-path": fails("splits the list at spaces and stops with `Failed opening HDF5 file`"),
        "hdf5/bom": fails("stops with `Failed opening HDF5 file`"),
        "hdf5/whole-array": fails("stops with `blob size exceeds INT_MAX`"),
        "hdf5/whole-file": fails("loads each file whole, as float32"),
        "hdf5/large-chunks": copes("loads each file whole"),
        "hdf5/not-numbers": fails("stops with `Unsupported datatype class`"),
        "hdf5/integers": copes("refuses them in versions from before 2015"),
        "hdf5/plugin-filter": fails("stops with `Failed to read float dataset`"),
        "hdf5/in-group": fails("looks only in the root group and stops with `Failed to find HDF5 dataset`"),
        "hdf5/empty-file": fails("stops with `Check failed: data_` when its turn comes"),
        "hdf5/row-shapes": fails("silently cuts every file's rows at the first file's width"),
        "hdf5/row-types": copes("loads both as float32, without scaling"),
        "hdf5-2.0": fails("stops with `Failed to get dataset ndims`"),
        "lmdb-1.0": fails("stops with `MDB_INVALID: File is not an LMDB file`"),
        "not-datums": fails("reads every value as a Datum and stops with `Check failed: datum_channels > 0`"),
        "lmdb/odd-shape": fails("stops with `Check failed: datum_height == height`"),
        "lmdb/odd-size": fails("stops with `Check failed: img_height == height`"),
        "lmdb/odd-channels": fails(
            "stops with `Check failed: channels == img_channels` unless force_color is set"
        ),
        "lmdb/odd-depth": fails("stops with `Image data type must be unsigned byte`"),
        "list/odd-channels": copes("converts each image as it loads it"),
        "float32-overflow": fails("loads it as float32, which makes it infinite"),
        "uneven-steps": Verdict("latent", "counts iterations, not epochs"),
        "inexact-label": fails("loads labels as float32"),
    }

    def divide(self, dataset: Dataset, options: Options) -> Shares:
        """Each solver skips all but every P-th record of one endless sequence."""
        return ranges(dataset.records, options.world_size)

    def underfilled(self, dataset: Dataset, records: int, batch: int, drop_last: bool) -> Verdict:
        return may_fail("wraps round, so a step sees some records twice")


FRAMEWORK = Caffe()
