"""The files that make one sample together with an image: its mask, its annotation, its other view."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from dsguard import sniff
from dsguard.formats import filenames

# How far above an image the folders that divide a sample may lie, as in images/train/aachen.
LEVELS = 3


class UnmatchedError(Exception):
    """The image has a partner in this folder, but the names do not say which."""


class Pairs:
    def __init__(self) -> None:
        self._samples = cache(_samples)
        self._counterparts = cache(_counterparts)
        self._match = cache(self._names_match)
        self._is_doubled = cache(self._has_doubled_names)

    def partners(self, image: str, classes_in: str | None) -> list[str]:
        """`classes_in` is a folder whose own folders are known to be classes, whatever they are called."""
        if filenames.litter(image):
            return []
        folder, name = os.path.split(image)
        sample = filenames.sample_name(name)
        beside = (other for other in self._samples(folder).get(sample, ()) if other != name)
        found = [os.path.join(folder, other) for other in beside if self._belongs_with(name, other, folder)]
        for other in self._parallel_folders(folder, classes_in):
            if not self._match(folder, other):
                raise UnmatchedError(other)
            found += [os.path.join(other, each) for each in self._samples(other).get(sample, ())]
        return found

    def _belongs_with(self, name: str, other: str, folder: str) -> bool:
        if not sniff.encoding_named(other):
            return filenames.stem(other) == filenames.stem(name)
        return filenames.holds_targets(name) != filenames.holds_targets(other) or self._is_doubled(folder)

    def _has_doubled_names(self, folder: str) -> bool:
        counts = [
            sum(map(bool, map(sniff.encoding_named, names))) for names in self._samples(folder).values()
        ]
        return 2 * sum(count > 1 for count in counts) > len(counts)

    def _parallel_folders(self, folder: str, classes_in: str | None) -> Iterator[str]:
        above, below = folder, ""
        for _ in range(LEVELS):
            is_class = classes_in is not None and above.startswith(f"{classes_in}/")
            for side in [] if is_class else self._counterparts(above):
                other = os.path.join(side, below).rstrip("/")
                are_named = filenames.roles(os.path.basename(above)) and filenames.roles(
                    os.path.basename(side)
                )
                if self._match(folder, other) or (are_named and self._counts_match(folder, other)):
                    yield other
            above, below = os.path.dirname(above), os.path.join(os.path.basename(above), below)

    def _counts_match(self, folder: str, other: str) -> bool:
        """Whether each image could have its one or few files there."""
        ours, theirs = len(self._samples(folder)), len(self._samples(other))
        return ours > 0 and theirs > 0 and theirs % ours == 0

    def _names_match(self, folder: str, other: str) -> bool:
        ours, theirs = self._samples(folder).keys(), self._samples(other).keys()
        return 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _samples(folder: str) -> dict[str, list[str]]:
    samples = defaultdict(list)
    with suppress(OSError), os.scandir(folder) as entries:
        for name in sorted(entry.name for entry in entries if not entry.is_dir()):
            if not (filenames.litter(name) or filenames.is_readme(name)):
                samples[filenames.sample_name(name)].append(name)
    return dict(samples)


def _counterparts(folder: str) -> list[str]:
    parent, name = os.path.split(folder)
    with suppress(OSError), os.scandir(parent) as entries:
        return sorted(e.path for e in entries if e.is_dir() and filenames.are_counterparts(name, e.name))
    return []
