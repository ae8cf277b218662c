"""The image datasets in a tree, from its paths alone. Folders and archives share this.

Paths are relative, with "/" between their components and no "." among them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from dsguard.formats import filenames
from dsguard.model.columns import Indices
from dsguard.model.finding import Finding
from dsguard.model.splits import is_split_name, split_in
from dsguard.model.traits import TARGETS
from dsguard.text import plural, some

# Folders below this depth count as part of their files' names.
MAX_DEPTH = 32
# More folders than this side by side are classes, even if each has folders of its own.
MAX_UNRELATED = 8
# How many names are compared to tell whether two folders hold halves of the same samples.
PAIR_SAMPLE = 200


@dataclass
class ImageSet:
    # Relative to the tree, and "" for the tree itself.
    folder: str
    # In record order: each image's position among those given, and its path below `folder`.
    members: list[int]
    names: list[str]
    split: str | None
    inferred: str
    classes: tuple[str, ...] = ()
    labels: Indices | None = None
    # False for images that loaders pass over. Such a set may share its folder with the set that they read.
    batched: bool = True
    # Whether another set holds the other half of each sample.
    is_half: bool = False
    # Whether it is the half that a model is to predict, such as masks.
    is_target: bool = False
    # The folder that also holds its masks or label files.
    paired_in: str | None = None
    # Each has a `file`, relative to the tree.
    findings: list[Finding] = field(default_factory=list)

    @property
    def immovable(self) -> str | None:
        reason = (
            "holds halves of pairs, which sharding would mix up; "
            "shard each folder by itself (unpacked, if in an archive) with one seed"
        )
        return reason if self.is_half else None

    @property
    def traits(self) -> dict[str, str]:
        return {TARGETS: "holds the targets of other images"} if self.is_target else {}


def image_sets(
    images: Sequence[str],
    others: Iterable[str] = (),
    folders: Iterable[str] = (),
    *,
    name: str = "",
    taken: Iterable[str] = (),
) -> list[ImageSet]:
    """Put every image in exactly one set.

    `folders` need only name the empty ones, and `name` is the tree's own. `taken` are files of other
    datasets: a folder that has those and no image is not an empty class.
    """
    others = list(others)
    tree = _Tree(images, chain(folders, _parents(others)), _parents(taken))
    sets = list(_sets_in(tree.top, None, is_split_name(name)))
    if sets:
        _note_strays(sets, others)
    return sets


def _parents(paths: Iterable[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


class _Folder:
    def __init__(self, path: str, images: Sequence[str]) -> None:
        self.path = path
        self.name = path.rpartition("/")[2]
        self.images = images
        self.own: list[int] = []
        self.children: list[_Folder] = []
        self.taken = False

    @cached_property
    def count(self) -> int:
        return len(self.own) + sum(child.count for child in self.children)

    @cached_property
    def holds_taken(self) -> bool:
        return self.taken or any(child.holds_taken for child in self.children)

    @cached_property
    def branches(self) -> list[_Folder]:
        """The folders in this one that someone put images in."""
        return [child for child in self.children if child.count and not filenames.is_hidden(child.name)]

    @cached_property
    def is_divided(self) -> bool:
        """Whether its branches are splits or parts of samples, and so no classes."""
        few = self.branches if len(self.branches) <= 2 * MAX_UNRELATED else []
        return _are_splits(self) or bool(self.halves) or any(filenames.holds_images(b.name) for b in few)

    @cached_property
    def halves(self) -> set[_Folder]:
        return _halves(self.branches)

    @cached_property
    def holds_datasets(self) -> bool:
        """Whether it has a structure that a class folder would not have."""
        inner = self.branches
        return (len(inner) > 1 and self.is_divided) or any(branch.holds_datasets for branch in inner)

    @property
    def looks_classed(self) -> bool:
        inner = self.branches
        return not self.own and (len(inner) > 1 or any(branch.looks_classed for branch in inner))

    def walk(self) -> Iterator[_Folder]:
        yield self
        for child in self.children:
            yield from child.walk()

    def members(self) -> list[int]:
        """All images below, as torchvision orders them: by folder, then by name."""
        folders = sorted(self.walk(), key=lambda folder: folder.path)
        return list(chain.from_iterable(folder.own for folder in folders))


class _Tree:
    def __init__(self, images: Sequence[str], folders: Iterable[str], taken: Iterable[str]) -> None:
        self.top = _Folder("", images)
        self._folders = {"": self.top}
        by_folder = defaultdict(list)
        for index, path in enumerate(images):
            by_folder[path.rpartition("/")[0]].append(index)
        for path, members in by_folder.items():
            self._at(path).own += members
        for path in folders:
            self._at(path)
        for path in taken:
            self._at(path).taken = True
        for folder in self._folders.values():
            folder.own.sort(key=images.__getitem__)
            folder.children.sort(key=lambda child: child.name)

    def _at(self, path: str) -> _Folder:
        if path.count("/") >= MAX_DEPTH:
            path = "/".join(path.split("/", MAX_DEPTH)[:MAX_DEPTH])
        if path not in self._folders:
            self._folders[path] = _Folder(path, self.top.images)
            self._at(path.rpartition("/")[0]).children.append(self._folders[path])
        return self._folders[path]


def _sets_in(folder: _Folder, split: str | None, in_split: bool) -> Iterator[ImageSet]:
    if _has_classes(folder, in_split):
        yield _classed(folder, split)
        if folder.own:
            yield _passed_over(folder, folder.own, split, "outside the class folders")
        return
    if folder.own:
        yield _image_set(folder, folder.own, split, "images without classes")
    for child in folder.children:
        if child.count and filenames.is_hidden(child.name) and (folder.own or folder.branches):
            yield _passed_over(child, child.members(), split, "in a hidden folder")
        elif child.count:
            named = split_in(child.name)
            is_split = is_split_name(child.name) or (named is not None and folder.is_divided)
            for found in _sets_in(child, filenames.nested_split(split, named), in_split or is_split):
                found.is_half |= child in folder.halves
                found.is_target |= _holds_targets(child, folder)
                if found.paired_in is None and _has_counterpart(child, folder):
                    found.paired_in = folder.path
                yield found


def _has_counterpart(folder: _Folder, parent: _Folder) -> bool:
    others = parent.children if filenames.holds_images(folder.name) else []
    return folder in parent.halves or any(filenames.holds_targets(other.name) for other in others)


def _holds_targets(folder: _Folder, parent: _Folder) -> bool:
    if not filenames.holds_targets(folder.name):
        return False
    return folder in parent.halves or any(filenames.holds_images(other.name) for other in parent.branches)


def _has_classes(folder: _Folder, in_split: bool) -> bool:
    branches = folder.branches
    if not branches or folder.is_divided or len(folder.own) > folder.count / 2:
        return False
    if len(branches) == 1:
        (only,) = branches
        has_empty_sibling = any(
            not (child.count or child.holds_taken or filenames.is_hidden(child.name))
            and not (filenames.roles(child.name) or split_in(child.name))
            for child in folder.children
        )
        return bool(only.own) and not folder.own and (in_split or has_empty_sibling)
    datasets = sum(branch.holds_datasets for branch in branches)
    if len(branches) > MAX_UNRELATED:
        return datasets < len(branches) / 2
    return not datasets and (in_split or sum(b.looks_classed for b in branches) < len(branches) / 2)


def _are_splits(folder: _Folder) -> bool:
    branches = folder.branches
    named = [branch for branch in branches if split_in(branch.name)]
    plain = [branch for branch in named if is_split_name(branch.name)]
    # "seg_train" and "seg_test" differ only in the split, unlike "bullet_train" and "test_tube".
    rests = Counter(tuple(w for w in filenames.words(b.name) if not split_in(w)) for b in named)
    alike = len({split_in(b.name) for b in named}) > 1 and max(rests.values()) > 1
    if len(plain) > 1 or (alike and len(named) >= len(branches) / 2):
        return True
    if not plain or len(branches) > MAX_UNRELATED:
        return False
    # One such name among others is a split if it has classes itself. Otherwise it is the vehicle.
    return len(branches) == 1 or plain[0].looks_classed


def _halves(branches: list[_Folder]) -> set[_Folder]:
    """The folders that are named for their part in the same samples, such as images and masks."""
    pairs = combinations(branches if len(branches) <= 2 * MAX_UNRELATED else [], 2)
    named = (pair for pair in pairs if filenames.are_counterparts(pair[0].name, pair[1].name))
    return {half for pair in named if _share_samples(*pair) for half in pair}


def _share_samples(first: _Folder, second: _Folder) -> bool:
    ours, theirs = (
        {filenames.sample_name(folder.images[member]) for member in folder.members()[:PAIR_SAMPLE]}
        for folder in (first, second)
    )
    return len(ours & theirs) > max(len(ours), len(theirs)) / 2


def _image_set(folder: _Folder, members: list[int], split: str | None, inferred: str) -> ImageSet:
    images, skip = folder.images, len(folder.path) + bool(folder.path)
    return ImageSet(folder.path, members, [images[member][skip:] for member in members], split, inferred)


def _passed_over(folder: _Folder, members: list[int], split: str | None, place: str) -> ImageSet:
    found = _image_set(folder, members, split, f"images {place}")
    found.batched = False
    message = f"is an image {place}, which loaders pass over"
    found.findings += [
        Finding("stray-file", "note", message, file=folder.images[member], cause="passed-over")
        for member in members
    ]
    return found


def _classed(folder: _Folder, split: str | None) -> ImageSet:
    classes = [child for child in folder.children if child.count or not child.holds_taken]
    members = list(chain.from_iterable(child.members() for child in classes))
    found = _image_set(folder, members, split, plural(len(classes), "class folder"))
    found.classes = tuple(child.name for child in classes)
    found.labels = np.repeat(np.arange(len(classes)), [child.count for child in classes])
    found.findings += _false_classes(classes)
    return found


def _false_classes(classes: list[_Folder]) -> Iterator[Finding]:
    false = [child for child in classes if not child.count or filenames.is_hidden(child.name)]
    if not false:
        return
    built = _class_map(classes)
    meant = _class_map([child for child in classes if child.count and not filenames.is_hidden(child.name)])
    for child in false:
        cause = "hidden-class" if filenames.is_hidden(child.name) else "empty-class"
        what = "is a hidden folder" if cause == "hidden-class" else "holds no image"
        message = f"{what}, but loaders count it as a class: they build {built} in place of {meant}"
        yield Finding("class-mismatch", "warning", message, file=child.path, cause=cause)


def _class_map(classes: list[_Folder]) -> str:
    return "{" + some([f"{child.name}: {number}" for number, child in enumerate(classes)], 6) + "}"


def _note_strays(sets: list[ImageSet], others: list[str]) -> None:
    """Litter is stray anywhere. Another file is only if it lies among images and does not describe them."""
    owners = {found.folder: found for found in reversed(sets)}
    stems: dict[str, set[str]] = {}
    for path in sorted(others):
        owner = _owner(path, owners)
        if what := filenames.litter(path):
            message, cause = f"is {what}, not data", "litter"
        elif owner is None:
            continue
        else:
            if owner.folder not in stems:
                stems[owner.folder] = set(map(filenames.stem, owner.names))
            if _is_annotation(path, stems[owner.folder]) or filenames.is_document(path):
                continue
            message, cause = "is not an image, but lies among them", "not-an-image"
        (owner or sets[0]).findings.append(Finding("stray-file", "note", message, file=path, cause=cause))


def _owner(path: str, owners: dict[str, ImageSet]) -> ImageSet | None:
    """The set whose images a file lies among: in the same folder, or anywhere in a visible class."""
    steps = path.split("/", MAX_DEPTH)[:-1]
    for depth in range(len(steps), -1, -1):
        if found := owners.get("/".join(steps[:depth])):
            below = steps[depth:]
            in_class = found.classes and not any(map(filenames.is_hidden, below))
            return found if in_class or not below else None
    return None


def _is_annotation(path: str, image_stems: set[str]) -> bool:
    stem = filenames.stem(path)
    # For "a.jpg.json" and "a_keypoints.txt".
    shortened = re.sub(r"[-_.][^-_.]*$", "", stem)
    return stem in image_stems or shortened in image_stems or filenames.describes_data(path)
