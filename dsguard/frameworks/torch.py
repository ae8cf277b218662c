"""PyTorch: DataLoader with DistributedSampler, torchvision's ImageFolder, and WebDataset."""

from collections.abc import Mapping

from dsguard.frameworks.base import Framework, Verdict, copes, fails, may_fail
from dsguard.frameworks.shares import Shares, equal, streamed
from dsguard.model.dataset import Dataset
from dsguard.model.options import Options

_NOT_STACKED = fails("stops with `stack expects each tensor to be equal size`")
_ONLY_PILLOW = may_fail("reads that with Pillow, but not with torchvision's decode_image")
_SHUFFLES = copes("draws records at random if the DataLoader shuffles")


class Torch(Framework):
    name = "torch"
    title = "PyTorch"
    batch_elements = None
    folder_suffixes = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
    verdicts: Mapping[str, Verdict] = {
        "BMP": _ONLY_PILLOW,
        "TIFF": _ONLY_PILLOW,
        "folder/BMP": copes(_ONLY_PILLOW.effect),
        "folder/TIFF": copes(_ONLY_PILLOW.effect),
        "no-end-marker": fails("stops with `image file is truncated`"),
        "pillow-refuses": fails("decodes with Pillow"),
        "no-iend": may_fail("reads it"),
        "opencv-refuses": copes("decodes with Pillow"),
        "empty-class": fails("stops with `Found no valid file for the classes`"),
        "hidden-class": fails("takes it for a class"),
        "class-numbers": fails("numbers the classes of each split anew"),
        "whole-array": copes("has no such limit"),
        "row-shapes": _NOT_STACKED,
        "odd-shape": _NOT_STACKED,
        "missing-field": fails("stops when it asks for the field"),
        "uneven-steps": fails("hangs there until the time-out, unless the loop uses join()"),
        "idle-process": fails("hangs in the first step until the time-out"),
        "webdataset/idle-worker": fails("stops with `No samples found in dataset`"),
        "hdf5/in-order": _SHUFFLES,
        "npy/in-order": _SHUFFLES,
        "list/in-order": _SHUFFLES,
        "split-among-workers": copes("does that only for an IterableDataset"),
        "label -100": copes("ignores that label"),
    }

    def divide(self, dataset: Dataset, options: Options) -> Shares:
        ranks = options.world_size
        each = dataset.records // ranks if options.drop_last else -(-dataset.records // ranks)
        return streamed(dataset, options) or equal(each, ranks, "by DistributedSampler")

    def underfilled(self, dataset: Dataset, records: int, batch: int, drop_last: bool) -> Verdict:
        if drop_last:
            return fails("drops that batch and silently takes no step")
        return may_fail("takes one short step an epoch, and none with drop_last")


FRAMEWORK = Torch()
