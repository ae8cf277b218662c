"""Find the folder that a list's paths start from, by trying a few of them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, islice
from typing import NamedTuple

from dsguard import storage
from dsguard.errors import StorageError
from dsguard.formats import filenames
from dsguard.formats.list.dialects import is_image_name
from dsguard.model.splits import split_in

PROBED_NAMES = 12
PROBED_IDS = 3
MAX_ANCESTORS = 6
MAX_SUBFOLDERS = 32
ID_SUFFIXES = (".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".webp")
# A list may lead to object storage. It cannot make us contact any other host.
OBJECT_STORES = ("s3", "gs", "gcs", "az", "abfs")
_IN_SHARD = re.compile(r"-\d{5,}-of-\d{5,}/list\.\w+\Z")


class Root(NamedTuple):
    folder: str
    # The share of the names tried that are there.
    found: float


class Roots:
    def __init__(self, file: str, given: str | None) -> None:
        self._file = file
        self.folder = os.path.dirname(file)
        # The files of a shard are its own copies, never those of its source.
        self._given = self.folder if _IN_SHARD.search(file) else given
        self._kind = cache(_kind)

    def find(
        self, names: Sequence[str], *, ids: bool = False, wide: bool = True, split: str | None = None
    ) -> Root:
        """`wide` also tries the folders beside the list, whatever their names."""
        count = PROBED_IDS if ids else PROBED_NAMES
        sample = [self.cleaned(name) for name in names[:: max(len(names) // count, 1)][:count] if name]
        if any(map(storage.is_url, sample)):
            return Root("", self._share("", sample, ids))
        if self._given is not None:
            return Root(self._given, self._share(self._given, sample, ids))
        split = split or split_in(os.path.basename(self._file))
        best = self._best(self._usual(split), sample, ids)
        return self._best(self._neighbours(split), sample, ids) if wide and not best.found else best

    def _best(self, folders: Iterable[str], names: list[str], ids: bool) -> Root:
        best = Root(self.folder, 0)
        for folder in folders:
            if (found := self._share(folder, names, ids)) > best.found:
                best = Root(folder, found)
            if best.found == 1:
                break
        return best

    def relative(self, names: list[str]) -> list[str]:
        """Caffe puts its root before each path, so lists such as Places365's start theirs with a slash."""
        if not names[0].startswith("/") or self.find(names).found:
            return names
        stripped = [name.lstrip("/") for name in names]
        return stripped if self.find(stripped).found else names

    def cleaned(self, name: str) -> str:
        """A name as a path. A URL that is not to be followed becomes a local path that does not exist."""
        name = filenames.as_path(name).replace("\\", "/")
        if "://" not in name:
            return name
        trusted = (*OBJECT_STORES, self._file.partition("://")[0])
        if name.partition("://")[0] in trusted and "::" not in name:
            return name
        return re.sub(":/+", ":/", name.removeprefix("file://"))

    def _share(self, folder: str, names: list[str], ids: bool) -> float:
        if not names or (folder and self._kind(folder) != "folder"):
            return 0
        suffixes = ID_SUFFIXES if ids else ("",)
        paths = (os.path.join(folder, name) for name in names)
        return sum(any(self._is_there(path + suffix) for suffix in suffixes) for path in paths) / len(names)

    def _is_there(self, path: str) -> bool:
        """The only folder that a list can name as data is an LMDB. Others are classes."""
        kind = self._kind(path)
        return bool(self._kind(os.path.join(path, "data.mdb")) if kind == "folder" else kind)

    def _usual(self, split: str | None) -> Iterator[str]:
        stem = filenames.stem(self._file)
        yield self.folder
        for name in dict.fromkeys(filter(None, (stem, split))):
            for inner in (name, f"{name}_images", f"images/{name}", f"{name}/images"):
                yield os.path.join(self.folder, inner)
        yield os.path.join(self.folder, "images")
        yield from self._ancestors
        if not storage.is_url(self._file):
            yield ""

    @cached_property
    def _ancestors(self) -> list[str]:
        folders = [self.folder]
        while len(folders) <= MAX_ANCESTORS:
            if not storage.is_url(self._file):
                folders.append(os.path.normpath(os.path.join(folders[-1], "..")))
            elif folders[-1].count("/") > 2:
                folders.append(os.path.dirname(folders[-1]))
            else:
                break
        return folders[1:]

    def _neighbours(self, split: str | None) -> Iterator[str]:
        """Folders up to two levels below the list, and image folders beside the two above it."""

        def inside(folder: str) -> list[str]:
            # Splits often use the same file names, so another split's folder would seem to fit.
            names = (name for name in _subfolders(folder) if not split or _may_hold(name, split))
            return [os.path.join(folder, name) for name in islice(names, MAX_SUBFOLDERS)]

        inner = inside(self.folder)
        yield from inner
        yield from islice(chain.from_iterable(map(inside, inner)), MAX_SUBFOLDERS)
        yield from (os.path.join(up, name) for up in self._ancestors[:2] for name in ("images", "JPEGImages"))


def with_suffixes(ids: Sequence[str], root: str) -> list[str]:
    """The file that each id stands for. One that has no file gets the suffix of the others."""
    images = sorted(filter(is_image_name, storage.store(root).walk(root or ".").files))
    by_id = {name.rpartition(".")[0]: name for name in reversed(images)}
    usual = next((by_id[name][len(name) :] for name in ids if name in by_id), ID_SUFFIXES[0])
    return [name and by_id.get(name, name + usual) for name in ids]


def _kind(path: str) -> str | None:
    with suppress(StorageError):
        return storage.store(path).kind(path)
    return None


def _subfolders(folder: str) -> list[str]:
    with suppress(StorageError):
        return [name for name in storage.store(folder).subfolders(folder) if not filenames.is_hidden(name)]
    return []


def _may_hold(folder: str, split: str) -> bool:
    return (split_in(folder) or split)[:3] == split[:3]
