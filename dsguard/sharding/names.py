"""What the output and its files are called."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from dsguard import manifest, storage
from dsguard.errors import StorageError, UsageError
from dsguard.formats import loose
from dsguard.model.dataset import Dataset
from dsguard.model.parts import Part
from dsguard.rules.commands import common_folder
from dsguard.scanning.paths import UNFINISHED, normalise

OUTPUT_SUFFIX = ".shards"
# The folder of the records that belong to no split, beside others that do.
NO_SPLIT = "unsplit"


def stem(path: str) -> str:
    """ "big" for big.h5, and "train" for train.tar.gz or train-{00..99}.tar."""
    name = os.path.basename(storage.store(path).absolute(path))
    if storage.store(path).kind(path) == "folder":
        name = name.removesuffix(OUTPUT_SUFFIX).removesuffix(".lmdb")
    else:
        name = re.sub(r"[-_.]?[{*].*|(\.[A-Za-z]\w*)?(\.(gz|bz2|xz|zst|zlib))?$", "", name, count=1)
    return re.sub(r"[\x00-\x1f]", "_", name).lstrip(".") or "data"


def split_folder(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).strip("_")


def distinct_folders(paths: Sequence[str]) -> dict[str, str]:
    """A name for each path: its stem, or all that sets it apart, or failing both that and a number."""
    shared = len(common_folder(list(paths)))
    names = {path: split_folder(stem(path)) for path in paths}
    counts = Counter(names.values())
    names |= {path: split_folder(path[shared:]) for path, name in names.items() if counts[name] > 1}
    counts = Counter(names.values())
    return {path: f"{name}_{n}" if counts[name] > 1 else name for n, (path, name) in enumerate(names.items())}


def locate_output(paths: Sequence[str], datasets: list[Dataset], asked: str | None) -> tuple[str, str]:
    """The output folder, and the stem of its shards' names."""
    given = [normalise(path) for path in paths]
    if asked is None and len(given) > 1:
        raise UsageError("several sources need -o DIR, to say where their shards go")
    parts = [part for dataset in datasets for part in dataset.parts]
    # A database may be given by the file inside its folder.
    source = parts[0].path if os.path.dirname(given[0]) == parts[0].path and not parts[0].loose else given[0]
    if os.path.basename(source) in (".", ".."):
        source = os.path.abspath(source)
    if asked is None:
        output = os.path.join(os.path.dirname(source), stem(source) + OUTPUT_SUFFIX)
        if earlier := _shards_around(output):
            output = f"{earlier.removesuffix(OUTPUT_SUFFIX)}-{os.path.basename(output)}"
        output += OUTPUT_SUFFIX if output == source else ""
    else:
        output = normalise(asked)
        output = os.path.abspath(output) if os.path.basename(output) in (".", "..") else output
    target = real(output)
    sources = [*given, *(part.path for part in parts), *(f for part in parts for f in _image_folders(part))]
    for path in dict.fromkeys(sources):
        place = real(path)
        if _is_within(target, place):
            raise UsageError(f"the output {output} is inside the source {path}; choose another with -o")
        if _is_within(place, f"{target}.{UNFINISHED}"):
            raise UsageError(f"the source {path} is part of this output's unfinished work")
    if earlier := _shards_around(output):
        raise UsageError(f"the output {output} is among the shards of {earlier}; choose another with -o")
    return output, stem(source if len(given) == 1 else output.removesuffix(OUTPUT_SUFFIX))


def _shards_around(path: str) -> str | None:
    """The folder of shards that a path lies in, itself or in a split. `verify` takes no extras there."""
    parent = os.path.dirname(storage.absolute(path))
    for folder in parent, os.path.dirname(parent):
        with suppress(StorageError):
            if "/" in folder and storage.exists(os.path.join(folder, manifest.NAME)):
                return folder
    return None


def _image_folders(listing: Part) -> list[str]:
    """The folders of a list's files and those that hold its class folders, unless the list is in them too."""
    if listing.loose is None or listing.format != "list":
        return []
    paths = loose.paths(listing.loose.root, listing.loose.names)
    folders = set(map(storage.absolute, {path.rpartition("/")[0] for path in paths if path}))
    folders.update(parent for parent, count in Counter(map(os.path.dirname, folders)).items() if count > 1)
    home = real(os.path.dirname(listing.path))
    return sorted(folder for folder in folders if not _is_within(home, real(folder)))


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def shard_name(base: str, index: int, count: int, suffix: str) -> str:
    width = max(len(str(count)), 5)
    return f"{base}-{index:0{width}}-of-{count:0{width}}{suffix}"


def real(path: str) -> str:
    return path if storage.is_url(path) else os.path.realpath(path)
