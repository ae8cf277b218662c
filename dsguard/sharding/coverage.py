"""Which of the files that the user pointed at go into the shards: none twice, and none left out unsaid."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from dsguard import manifest, sniff, storage, text
from dsguard.errors import RefusedError
from dsguard.formats import filenames, loose
from dsguard.formats.list.survey import CLASS_FILES
from dsguard.model.dataset import Dataset
from dsguard.model.parts import Part
from dsguard.scanning.discover import Discovery
from dsguard.scanning.paths import excluder, lineage, resolve, visible
from dsguard.sharding.names import real

LEFT_BEHIND = "Not in the shards"


def left_at_discovery(found: Discovery, exclude: Sequence[str]) -> list[str]:
    """Files under the paths that are neither records nor a container or side file of any."""
    whole = {id(part.loose) for part in _parts(found)}
    others = (loose.paths(files.root, files.names) for files in found.files if id(files) not in whole)
    return _unused((path for paths in others for path in paths), found, exclude)


def left_behind(paths: Sequence[str], found: Discovery, exclude: Sequence[str]) -> list[str]:
    """The same from a new listing, which also has the files that have arrived since."""
    named = resolve(paths)
    present = list(named.files)
    for folder in named.folders:
        listing = visible(storage.store(folder).walk(folder), exclude)
        present += (os.path.join(folder, name) for name in listing.files)
    return _unused(present, found, exclude)


def _unused(present: Iterable[str], found: Discovery, exclude: Sequence[str]) -> list[str]:
    left = set(map(storage.absolute, present))
    for path in takewhile(lambda _: left, _used(found)):
        left.discard(storage.absolute(path))
    left.update(_other_members(found, exclude))
    return sorted(p for p in left if not filenames.litter(p) and os.path.basename(p) != manifest.VOLATILE)


def note(left: Sequence[str]) -> list[str]:
    listed = f"{text.plural(len(left), 'file')} ({text.some(left, 3)})"
    return [f"{LEFT_BEHIND}, as they belong to no record: {listed}."] if left else []


def has_new_data(before: Sequence[str], after: Sequence[str], found: Discovery) -> bool:
    """Whether a file like the source's own has appeared, unlike a log or a note."""
    new = {os.path.splitext(path)[1] for path in set(after).difference(before)}
    files = (file for part in _parts(found) for file in _files(part))
    return bool(new) and any(os.path.splitext(file)[1] in new for file in files)


def require_no_annotations(left: Sequence[str], found: Discovery) -> None:
    """A copy of the images without the file that most of them have would lose their labels."""
    others = {filenames.stem(path): path for path in left if not sniff.encoding_named(path)}
    for part in _parts(found) if others else ():
        names = [os.path.basename(name) for name in _image_names(part)]
        # Both 1.xml and 1.jpg.xml go with 1.jpg.
        stems = {stem if (stem := filenames.stem(name)) in others else name for name in names}
        annotations = sorted(others[stem] for stem in stems if stem in others)
        if 2 * len(annotations) > len(stems):
            way_out = text.command(["--exclude", f"*{os.path.splitext(annotations[0])[1]}"])
            raise RefusedError(
                f"{part.path}: its images have files of their own, such as {annotations[0]}, which the "
                "shards would lose. Put each beside its image, pack them with `tar --sort=name` and shard "
                f"that, or pass {way_out} to go without."
            )


def require_no_repeats(splits: Sequence[Sequence[Dataset]], found: Discovery) -> None:
    for datasets in (datasets for datasets in splits if len(datasets) > 1):
        owners: dict[tuple[str, str], Dataset] = {}
        for dataset in datasets:
            for part in dataset.parts:
                for file in map(storage.absolute if part.loose else real, _files(part)):
                    if (other := owners.setdefault((file, part.name), dataset)) is not dataset:
                        raise _twice(f"{other.path} and {dataset.path} both hold {file}")
    sources = {real(part.path) for datasets in splits for dataset in datasets for part in dataset.parts}
    for folder, (earlier, _) in found.manifests.items():
        for path in (file["path"] for file in earlier.source["files"]):
            if real(path) in sources and not real(path).startswith(real(folder) + "/"):
                raise _twice(f"{folder} holds shards of {path}")


def _twice(reason: str) -> RefusedError:
    return RefusedError(
        f"{reason}, so records would be written twice. Name only one, or --exclude the other."
    )


def _used(found: Discovery) -> Iterator[str]:
    for dataset in found.datasets:
        yield from dataset.sources
        for part in dataset.parts:
            yield from _files(part)
            yield from part.companions
            if part.classes and part.format == "list":
                yield from (os.path.join(os.path.dirname(part.path), name) for name in CLASS_FILES)
            yield from found.surveyed[part.path].stamps if part.path in found.surveyed else ()
    for folder, (earlier, _) in found.manifests.items():
        own = [manifest.NAME, *earlier.checksums, *manifest.source_lists(folder, earlier.splits)]
        yield from (os.path.join(folder, name) for name in own)


def _other_members(found: Discovery, exclude: Sequence[str]) -> Iterator[str]:
    excluded = excluder(exclude)
    for part in _parts(found):
        if isinstance(part.layout, loose.Archived) and part.layout.others:
            kept = (name for name in part.layout.others.texts() if not any(map(excluded, lineage(name))))
            yield from (f"{storage.absolute(part.path)}/{name}" for name in kept)


def _parts(found: Discovery) -> Iterator[Part]:
    return (part for dataset in found.datasets for part in dataset.parts)


def _files(part: Part) -> list[str]:
    return loose.paths(part.loose.root, part.loose.names) if part.loose else [part.path]


def _image_names(part: Part) -> list[str]:
    if isinstance(part.layout, loose.Archived):
        return part.layout.names.texts()
    return _files(part) if part.loose else []
