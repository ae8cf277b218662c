"""Which of the files that the user pointed at go into the shards: none twice, and none left out unsaid."""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile

from dsguard import manifest, sniff, storage, text
from dsguard.errors import RefusedError
from dsguard.formats import filenames
from dsguard.formats.list.survey import CLASS_FILES
from dsguard.formats.zip import Members
from dsguard.model.dataset import Dataset
from dsguard.model.parts import Part
from dsguard.scanning.discover import Discovery
from dsguard.scanning.paths import resolve, visible
from dsguard.sharding.names import real

LEFT_BEHIND = "Not in the shards"


def left_behind(paths: Sequence[str], found: Discovery, exclude: Sequence[str]) -> list[str]:
    """Files under the paths that are neither records nor a container or side file of any."""
    named = resolve(paths)
    present = list(named.files)
    for folder in named.folders:
        listing = visible(storage.store(folder).walk(folder), exclude)
        present += (os.path.join(folder, name) for name in listing.files)
    left = set(map(storage.absolute, present))
    for path in takewhile(lambda _: left, _used(found)):
        left.discard(storage.absolute(path))
    left.update(member for dataset in found.datasets for member in _other_members(dataset))
    return sorted(p for p in left if not filenames.litter(p) and os.path.basename(p) != manifest.VOLATILE)


def note(left: Sequence[str]) -> list[str]:
    listed = f"{text.plural(len(left), 'file')} ({text.some(left, 3)})"
    return [f"{LEFT_BEHIND}, as they belong to no record: {listed}."] if left else []


def has_new_data(before: Sequence[str], after: Sequence[str], found: Discovery) -> bool:
    """Whether a file like the source's own has appeared, unlike a log or a note."""
    new = {os.path.splitext(path)[1] for path in set(after).difference(before)}
    files = (file for dataset in found.datasets for part in dataset.parts for file in _files(part))
    return bool(new) and any(os.path.splitext(file)[1] in new for file in files)


def require_no_annotations(left: Sequence[str], found: Discovery) -> None:
    """A copy of the images without the file that most of them have would lose their labels."""
    others = {filenames.stem(path): path for path in left if not sniff.encoding_named(path)}
    for part in (part for dataset in found.datasets for part in dataset.parts if others and part.loose):
        stems = [
            stem if (stem := filenames.stem(file)) in others else os.path.basename(file)
            for file in _files(part)
        ]
        annotations = [others[stem] for stem in stems if stem in others]
        if 2 * len(set(annotations)) > len(set(stems)):
            way_out = text.command(["--exclude", f"*{os.path.splitext(annotations[0])[1]}"])
            raise RefusedError(
                f"{part.path}: its images have files of their own, such as {annotations[0]}, which the "
                f"shards would lose. Pack both into a tar and shard that, or pass {way_out} to go without."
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


def _other_members(dataset: Dataset) -> Iterator[str]:
    for span in (span for part in dataset.parts for span in part.side_spans):
        if isinstance(span.where, Members):
            yield from (f"{storage.absolute(span.file)}/{name}" for name in span.where.names.texts())


def _files(part: Part) -> list[str]:
    if part.loose is None:
        return [part.path]
    return [n if storage.is_url(n) else os.path.join(part.loose.root, n) for n in part.loose.names.texts()]
