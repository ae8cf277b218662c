"""The commands that deal with findings."""

import os
import re
from dataclasses import dataclass
from itertools import takewhile

from dsguard.model.dataset import Dataset
from dsguard.model.finding import Severity
from dsguard.model.options import PILLOW_MAX_PIXELS, Options
from dsguard.model.splits import is_split_name
from dsguard.model.traits import PAIRED_IN
from dsguard.text import as_argument, command

_SHARD_NUMBER = re.compile(r"[-_. ]*\d+(-of-\d+)?$")


@dataclass(frozen=True)
class Fault:
    """All that a remedy may depend on, so that one command serves every finding of a kind."""

    rule: str
    severity: Severity
    cause: str | None
    array: str | None
    # Whether the finding names records.
    of_records: bool
    dataset: Dataset
    options: Options

    def shard(self, *words: object) -> str:
        fold = (self.dataset.split or "").rpartition("-")[0]
        name = f"{fold}-no-leaks".lstrip("-") if self.rule == "split-leak" else None
        # By default, the copy of data/train would lie in data as one more split.
        parent, last = os.path.split(self._sources[0])
        needs_output = len(self._sources) > 1 or (parent not in ("", ".") and is_split_name(last))
        output = ("-o", _output(self._sources, name)) if needs_output else ()
        return command(["dsguard", "shard", *self._sources, *output, *words, *self._reading()])

    def fix(self) -> str:
        if any("://" in source for source in self._sources):
            # `fix` works only on local files.
            return self.drop() if self.of_records else self.shard()
        words = ("--apply", *self._reading(), *self._judging())
        # An image leaves together with its mask or labels, so `fix` has to be given both.
        whole = self.dataset.parts[0].traits.get(PAIRED_IN)
        sources = [as_argument(whole)] if whole else self._sources
        return " && ".join(command(["dsguard", "fix", source, *words]) for source in sources)

    def drop(self) -> str:
        """Copy the dataset without the records of this finding."""
        which = ("--drop-bad",) if self.severity == "error" else ("--drop", self.rule)
        return self.shard(*which, *self._judging())

    @property
    def _sources(self) -> list[str]:
        return [as_argument(source) for source in self.dataset.sources or (self.dataset.path,)]

    def _reading(self) -> list[object]:
        """The options that decide what the dataset is and who reads it."""
        given = self.options
        pairs = [("--for", given.framework), ("--root", given.root), ("--format", given.format)]
        pairs += [("--arrays", name) for name in given.arrays] + [("--labels", given.labels)]
        pairs += [("--exclude", glob) for glob in given.exclude]
        return [word for pair in pairs if pair[1] is not None for word in pair]

    def _judging(self) -> list[object]:
        """The options that decide which records are bad."""
        given = self.options
        pairs: list[tuple[str, object]] = [("--num-classes", given.num_classes), ("--crop", given.crop)]
        pairs += [("--max-pixels", given.max_pixels if given.max_pixels != PILLOW_MAX_PIXELS else None)]
        pairs += [("--ignore", rule) for rule in given.ignore]
        if self.rule == "memory-budget":
            pairs += [("--memory", given.memory)]
        return [word for pair in pairs if pair[1] is not None for word in pair]


def common_folder(paths: list[str]) -> str:
    """Unlike os.path.commonpath, this takes URLs, and relative paths beside absolute ones."""
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _output(sources: list[str], name: str | None) -> str:
    """A place beside the sources' folder. Inside it, the next scan would find the copy too."""
    name = name or _SHARD_NUMBER.sub("", os.path.basename(sources[0]).split(".")[0]) or "data"
    folder = common_folder(sources)
    if is_split_name(os.path.basename(folder)) and os.path.dirname(folder):
        folder, split = os.path.split(folder)
        name = name if split in name else f"{split}-{name}"
    # Beside the working folder, a bucket or a mount such as /data there may be no room.
    is_top = os.path.basename(folder) in ("", ".", "..") or os.path.dirname(folder).endswith((":", "/"))
    return (os.path.join(folder, name) if is_top else f"{folder.removesuffix('.shards')}-{name}") + ".shards"


def remove_records(fault: Fault) -> str | None:
    """Quarantine bad loose files, and copy anything else without the records."""
    if not fault.of_records or fault.dataset.records == 1:
        return None
    return (
        fault.fix()
        if fault.dataset.format in ("folder", "list") and fault.severity == "error"
        else fault.drop()
    )


def even_shards(fault: Fault) -> str:
    given = fault.options
    words: list[object] = ["--batch-size", given.batch_size] if given.batch_size else []
    if given.loader_workers > 1:
        words += ["--loader-workers", given.loader_workers]
    return fault.shard(*words, "--world-size", given.world_size)
