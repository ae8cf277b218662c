"""From paths to datasets."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dsguard import storage, text
from dsguard.errors import UsageError
from dsguard.formats import filenames, loose
from dsguard.formats.folder.parts import image_parts
from dsguard.formats.list.empty import emptiness, empty_splits
from dsguard.manifest import Manifest
from dsguard.model.dataset import Dataset
from dsguard.model.finding import UNCHECKED, Finding, unchecked
from dsguard.model.parts import Loose, Part
from dsguard.model.splits import is_split_name, split_in
from dsguard.scanning import siblings, tree
from dsguard.scanning.paths import resolve
from dsguard.scanning.session import Session
from dsguard.scanning.survey import Surveyed, survey
from dsguard.scanning.tree import Tree

# Up to this many sibling files are spelled out in a command. More become a pattern.
MOST_SPELLED_OUT = 4
# The file to survey where a database or a shard is a folder.
ENTRY_FILES = ("data.mdb", "list.txt", "list.lst", "list.csv", "list.tsv")


@dataclass
class Discovery:
    datasets: list[Dataset] = field(default_factory=list)
    # By `Part.path`.
    surveyed: dict[str, Surveyed] = field(default_factory=dict)
    # By folder, each with its datasets.
    manifests: dict[str, tuple[Manifest, list[Dataset]]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Every file that was seen under the paths. The images of a folder are the very `Loose` of its part.
    files: list[Loose] = field(default_factory=list)
    # By `Dataset.path`, the splits that `shard --separate` has replaced with the names of its folders.
    renamed: dict[str, str | None] = field(default_factory=dict)


def discover(paths: Sequence[str], session: Session) -> Discovery:
    named = resolve(paths)
    trees = [tree.from_folder(folder, session) for folder in named.folders]
    trees += [tree.from_files(named.files, session)] if named.files else []
    finder = _Finder(session, trees)
    for each in trees:
        finder.add(each)
    return finder.finish(paths)


class _Finder:
    def __init__(self, session: Session, trees: list[Tree]) -> None:
        self._session, self._options = session, session.options
        self._found = Discovery()
        self._known = {file: surveyed for each in trees for file, surveyed in each.surveyed.items()}
        lists = [part for each in trees for part in each.parts if self._options.format != "folder"]
        self._members = {storage.absolute(member) for part in lists for member in part.members}
        self._listed = {path for part in lists if part.loose for path in _absolute_paths(part.loose)}
        # Beside a list of one split, such as val.txt, a list without one is likely the whole it was cut from.
        self._lists_split = any(p.split or split_in(os.path.basename(p.path)) for p in lists if p.loose)
        self._several = len(trees) > 1
        self._ignored: list[str] = []

    def add(self, found: Tree) -> None:
        datasets = [*self._from_manifests(found), *self._from_files(found), *self._from_images(found)]
        if found.top and not datasets and not found.findings:
            raise _nothing_in([found.top])
        self._found.datasets += datasets
        self._found.files.append(loose.files_in(found.top, found.non_images + found.in_shards))
        self._found.findings += found.findings
        self._found.findings += empty_splits(os.path.join(found.top, name) for name in found.others)

    def finish(self, paths: Sequence[str]) -> Discovery:
        found, wanted = self._found, self._options.format
        # The same dataset may be reached by two of the paths.
        unique = {
            (storage.absolute(dataset.path), dataset.split): dataset for dataset in reversed(found.datasets)
        }
        found.datasets = sorted(unique.values(), key=lambda dataset: text.natural(dataset.path))
        if wanted and (others := [dataset.path for dataset in found.datasets if dataset.format != wanted]):
            found.notes.append(f"Left out by --format {wanted}: {text.some(others)}.")
            found.datasets = [dataset for dataset in found.datasets if dataset.format == wanted]
        if not found.datasets and not _hide_datasets(found.findings):
            raise _nothing_in(paths, wanted)
        found.surveyed = {part.path: each for each in self._known.values() for part in each.probed.parts}
        misfits = [each.probed.misfit for each in self._known.values() if each.probed.parts]
        if misfits and all(misfits):
            raise UsageError(misfits[0])
        if self._ignored:
            count = text.plural(len(self._ignored), "other file")
            found.notes.append(
                f"Not checked, being of no dataset format: {count} ({text.some(self._ignored, 3)})."
            )
        self._set_families()
        return found

    def _set_families(self) -> None:
        """Shards may repeat any dataset of their own split, so they join the first family without it."""
        sharded = [datasets for _, datasets in self._found.manifests.values()]
        taken = {id(dataset) for datasets in sharded for dataset in datasets}
        families = [{dataset.split for dataset in self._found.datasets if id(dataset) not in taken}]
        for datasets in sharded:
            splits = {dataset.split for dataset in datasets}
            families.append(set())
            index = next(index for index, present in enumerate(families) if present.isdisjoint(splits))
            families[index] |= splits
            for dataset in datasets:
                dataset.family = f"shards {index}" if index else ""

    def _parts_of(self, files: Sequence[str], listed_in: str) -> list[Part]:
        """The parts of files that a list or a manifest names, with a stand-in for each that has none."""
        entries = [self._entry(file) for file in files]
        hints = replace(self._options.hints, format=None)
        self._known |= survey([file for file in entries if file not in self._known], hints, self._session)
        parts = []
        for file in entries:
            probed = self._known[file].probed
            if probed.parts and not probed.parts[0].members:
                parts += probed.parts
                continue
            if probed.parts:
                finding = unchecked(f"is named by {listed_in}, but is a source list itself")
            elif storage.exists(file):
                finding = probed.fault or unchecked(f"is named by {listed_in}, but is of no dataset format")
            else:
                finding = Finding("file-missing", "error", f"is named by {listed_in}, but is not there")
            parts.append(Part("", file, records=0, batched=False, findings=(finding,)))
        return parts

    def _entry(self, member: str) -> str:
        """The file to survey for a member of a source list, which may be a database's or shard's folder."""
        store = storage.store(member)
        if store.kind(member) != "folder":
            return member
        return next(filter(store.kind, (os.path.join(member, name) for name in ENTRY_FILES)), member)

    def _from_manifests(self, found: Tree) -> Iterator[Dataset]:
        for folder, manifest in found.manifests.items():
            datasets = []
            for split, shards in manifest.splits.items():
                parts = self._parts_of(
                    [os.path.join(folder, shard.entry) for shard in shards], "the manifest"
                )
                classes = tuple(manifest.split_classes.get(split or "", manifest.classes))
                path = os.path.join(folder, os.path.dirname(shards[0].path)).rstrip("/")
                parts = [replace(part, classes=part.classes or classes) for part in parts]
                datasets.append(Dataset(path, manifest.format, split, parts, (path,)))
            self._found.manifests[folder] = manifest, datasets
            yield from datasets

    def _from_files(self, found: Tree) -> Iterator[Dataset]:
        containers = []
        for part in found.parts:
            if part.members:
                yield from self._from_source_list(part, found)
            elif storage.absolute(part.path) in self._members:
                continue
            elif part.loose or self._options.separate:
                yield self._dataset(part.path, [part], found)
            else:
                containers.append(part)
        for group in siblings.group(containers):
            dataset = self._dataset(group.path, group.parts, found)
            spelled_out = len(group.parts) <= MOST_SPELLED_OUT or not found.top
            dataset.sources = tuple(part.path for part in group.parts) if spelled_out else (group.path,)
            # Files that were named one by one are a selection, so it has no gaps.
            dataset.facts.findings += group.gaps if found.top else []
            yield dataset

    def _from_source_list(self, listing: Part, found: Tree) -> Iterator[Dataset]:
        parts = self._parts_of(listing.members, os.path.basename(listing.path))
        if self._options.separate:
            yield from (self._dataset(part.path, [part], found) for part in parts)
            return
        names = list(dict.fromkeys(part.name for part in parts if part.signature is not None)) or [""]
        for name in names:
            alike = [p for p in parts if p.name == name or (p.signature is None and name == names[0])]
            dataset = self._dataset(listing.path, alike, found, named_by=listing.path)
            dataset.facts.findings += [replace(f, file=f.file or listing.path) for f in listing.findings]
            yield dataset

    def _dataset(self, path: str, parts: list[Part], found: Tree, named_by: str | None = None) -> Dataset:
        first = next((part for part in parts if part.signature is not None), parts[0])
        named_by = named_by or first.path
        split = siblings.split_of(named_by, found.top or os.path.dirname(named_by), first.split)
        if split is None and not self._lists_split:
            split = _split_of_images(first)
        shown = f"{path}:{first.name}" if first.name else path
        return Dataset(shown, first.format or "list", split, parts, (path,))

    def _from_images(self, found: Tree) -> Iterator[Dataset]:
        if not found.top:
            self._ignored += found.others
            self._found.files.append(loose.files_in("", found.images))
            yield from _named_images(found.images)
            return
        shards = (os.path.join(folder, "") for folder in found.manifests)
        taken = (path[len(found.top) :].lstrip("/") for path in [*found.surveyed, *shards])
        parts = image_parts(found.top, found.images, found.others, found.folders, taken)
        self._found.files += (part.loose for part in parts if part.loose)
        roots = tuple(os.path.join(part.path, "") for part in parts)
        others = (os.path.join(found.top, name) for name in found.others if _may_be_data(name))
        self._ignored += [path for path in others if not path.startswith(roots)]
        # Beside other folders, a name such as "val_images" is evidence enough.
        name = os.path.basename(storage.absolute(found.top))
        own_split = split_in(name) if self._several or is_split_name(name) else None
        # A class folder that could not be listed only seems empty.
        unlistable = {finding.file for finding in found.findings}
        for whole in parts:
            part = replace(whole, findings=tuple(f for f in whole.findings if f.file not in unlistable))
            if left := self._unlisted(part):
                yield Dataset(part.path, part.format, part.split or own_split, [left], (part.path,))
            else:
                self._found.findings += [finding for finding in part.findings if finding.severity == "note"]

    def _unlisted(self, part: Part) -> Part | None:
        """Where lists name most of a folder's images, the lists are the datasets and this is what is left."""
        if not self._listed or part.loose is None:
            return part
        left = np.array([path not in self._listed for path in _absolute_paths(part.loose)])
        if 2 * left.sum() > len(left):
            return part
        files = Loose(part.loose.root, part.loose.names[left])
        strays = tuple(finding for finding in part.findings if finding.severity == "note")
        rest = replace(
            part, loose=files, records=len(files.names), classes=(), batched=False, findings=strays
        )
        return replace(rest, inferred="images that no list names") if left.any() else None


def _named_images(paths: list[str]) -> Iterator[Dataset]:
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[os.path.dirname(path)].append(os.path.basename(path))
    for folder, names in by_folder.items():
        sources = tuple(os.path.join(folder, name) for name in names)
        for part in image_parts(folder or ".", names, [], []):
            yield Dataset(
                sources[0] if len(names) == 1 else part.path, part.format, part.split, [part], sources
            )


def _split_of_images(listing: Part) -> str | None:
    if listing.loose is None:
        return None
    root = listing.loose.root
    outer = split_in(os.path.basename(root)) if root != os.path.dirname(listing.path) else None
    inner = set(filenames.splits_by_folder(listing.loose.names.texts()))
    return filenames.nested_split(outer, *inner) if len(inner) == 1 else None


def _absolute_paths(files: Loose) -> Iterator[str]:
    paths = loose.paths(storage.absolute(files.root), files.names)
    return (storage.absolute(path) if "./" in path else path for path in paths)


def _may_be_data(name: str) -> bool:
    return not os.path.basename(name).startswith(".") and not filenames.is_document(name)


def _hide_datasets(findings: list[Finding]) -> bool:
    """Whether these may be why no dataset was found. With only milder ones, a scan of nothing would pass."""
    return any(finding.severity == "error" or finding.rule == UNCHECKED for finding in findings)


def _nothing_in(places: Sequence[str], wanted: str | None = None) -> UsageError:
    if len(places) == 1 and wanted in (None, "list") and (how := emptiness(places[0])):
        return UsageError(f"{places[0]} {how}, so it lists no dataset. Write or export it again.")
    return UsageError(
        f"{text.some(places)}: found no {wanted + ' ' if wanted else ''}dataset. "
        "Check the path and any --exclude, or name a file together with its --format."
    )
