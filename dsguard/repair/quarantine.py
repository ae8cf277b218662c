"""Where a dataset's quarantine lies: near it, on the same file system, and where it cannot be a class."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

from dsguard import sniff
from dsguard.errors import UnfinishedError, UsageError
from dsguard.formats import filenames
from dsguard.model.dataset import Dataset
from dsguard.model.splits import is_split_name
from dsguard.scanning.paths import QUARANTINE
from dsguard.storage.base import failing_as_storage

# How far to go up, and how many entries of a folder to look at, in search of a place outside the classes.
LEVELS = 3
GLANCE = 50


@dataclass(frozen=True)
class Place:
    # The real path of what is being fixed, and the folder within which files may change.
    target: str
    base: str

    @classmethod
    def of(cls, path: str) -> Place:
        folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
        if not os.path.isdir(folder or "."):
            raise UsageError(f"{path}: no such file or folder")
        base = os.path.realpath(folder)
        if any(step.endswith(QUARANTINE) for step in base.split("/")):
            raise UsageError(f"{path} is in a quarantine; give the path of the dataset itself")
        return cls(os.path.join(base, name) if name else base, base)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with failing_as_storage(self.base):
            descriptor = os.open(self.base, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UnfinishedError(
                    f"another dsguard is fixing {self.base}; wait for it to finish"
                ) from None
            yield
        finally:
            os.close(descriptor)

    def existing_quarantine(self) -> str | None:
        places = [*self._outside(), *self._inside()]
        return next((place for place in places if os.path.isdir(place) and not os.path.islink(place)), None)

    def new_quarantine(self, datasets: list[Dataset]) -> str:
        own = [d for d in datasets if d.format == "folder" and os.path.realpath(d.path) == self.target]
        outside = list(self._outside())
        # Only a plain folder of images, or a file, can be one of several things that a loader lists.
        if self.target != self.base or any(not dataset.classes for dataset in own):
            outside.sort(key=lambda place: _has_class_folders(os.path.dirname(place)))
        for place in outside[:2] + ([] if own else self._inside()):
            parent = os.path.dirname(place)
            if os.access(parent, os.W_OK) and os.stat(parent).st_dev == os.stat(self.base).st_dev:
                return place
        raise UnfinishedError(
            f"{self.target}: there is no writable place for a quarantine beside it on the same file system; "
            "`dsguard shard --drop-bad -o DIR` makes a clean copy elsewhere"
        )

    def _outside(self) -> Iterator[str]:
        """For a/b/c: a/b/c.dsguard-quarantine, then a/b%2Fc.dsguard-quarantine, and so on."""
        folder, name = os.path.split(self.target)
        for _ in range(LEVELS):
            yield os.path.join(folder, name + QUARANTINE)
            folder, parent = os.path.split(folder)
            if not parent:
                return
            # With a dot, train/v2 would share the quarantine of train.v2, and be given its files.
            name = f"{parent}%2F{name}"

    def _inside(self) -> list[str]:
        return [os.path.join(self.base, QUARANTINE)] if self.target == self.base else []


def _has_class_folders(folder: str) -> bool:
    """Whether at least two of its folders hold images and have names that a class could have."""
    with suppress(OSError), os.scandir(folder) as entries:
        inner = (entry for entry in entries if entry.is_dir() and not filenames.is_hidden(entry.name))
        named = (e for e in inner if not (is_split_name(e.name) or filenames.roles(e.name)))
        return len(list(islice(filter(_holds_an_image, islice(named, GLANCE)), 2))) == 2
    return False


def _holds_an_image(folder: os.DirEntry[str]) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return any(sniff.encoding_named(entry.name) for entry in islice(entries, GLANCE))
    return False
