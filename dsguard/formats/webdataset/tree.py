"""An archive of an image folder. Each image is a sample, and its class folder gives it a `cls` field."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from dsguard import sniff
from dsguard.formats import filenames, trees
from dsguard.formats.webdataset.members import Gap, Member, decoded
from dsguard.formats.webdataset.samples import Sample
from dsguard.model.columns import Indices
from dsguard.model.finding import Finding, unchecked
from dsguard.text import plural


@dataclass(frozen=True)
class Chosen:
    """The members of one image set, in the archive's order."""

    offsets: Indices
    labels: Indices | None

    def between(self, start: int, stop: int | None) -> Chosen:
        rows = slice(
            self.offsets.searchsorted(start), None if stop is None else self.offsets.searchsorted(stop)
        )
        return self[rows]

    def __getitem__(self, rows: slice | Indices) -> Chosen:
        return Chosen(self.offsets[rows], None if self.labels is None else self.labels[rows])

    def label_list(self) -> list[int | None]:
        return [None] * len(self.offsets) if self.labels is None else self.labels.tolist()


@dataclass
class Contents:
    images: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: int = 0
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def of(cls, walk: Iterable[Member | Gap]) -> Contents:
        contents = cls()
        for found in walk:
            if isinstance(found, Gap):
                contents.findings.append(found.finding)
            else:
                contents._add(found, _path(found))
        if contents.links:
            links = plural(contents.links, "link")
            message = f"has {links} in place of images; pack it again with `tar -h --hard-dereference`"
            contents.findings.append(unchecked(message))
        return contents

    def _add(self, member: Member, path: str) -> None:
        is_image = sniff.encoding_named(path) and not filenames.litter(path)
        if member.kind == "folder":
            self.folders.append(path)
        elif is_image and member.kind == "file":
            self.images.append(path)
            self.offsets.append(member.offset)
        else:
            self.links += bool(is_image)
            self.others.append(path)
            self.findings += filter(None, [member.fault])

    def is_image_folder(self) -> bool:
        """Unlike samples whose members are out of order, or that are one plainly named image each."""
        keys = {_key(path) for path in self.others if not filenames.litter(path)}
        if 2 * sum(_key(path) in keys for path in self.images) >= len(self.images):
            return False
        if len(self.others) > len(self.images) * 4:
            return False
        folders = {posixpath.dirname(path) for path in self.images}
        # JPEGImages/1.jpg and Annotations/1.xml have different keys, so they cannot be one sample.
        stems = {filenames.stem(path) for path in self.others}
        is_annotated = 2 * sum(filenames.stem(path) in stems for path in self.images) > len(self.images)
        return (
            len(folders) > 1
            or is_annotated
            or any(posixpath.basename(path).count(".") > 1 for path in self.images)
        )

    def sets(self, name: str) -> Iterator[tuple[trees.ImageSet, Chosen]]:
        offsets = np.array(self.offsets, np.int64)
        for found in trees.image_sets(self.images, self.others, filter(None, self.folders), name=name):
            order = np.argsort(found.members)
            found.findings = [replace(finding, file=None, key=finding.file) for finding in found.findings]
            yield found, Chosen(offsets[found.members], found.labels)[order]


def samples(walk: Iterable[Member | Gap], chosen: Chosen) -> Iterator[Sample]:
    waiting = dict(zip(chosen.offsets.tolist(), chosen.label_list(), strict=True))
    for member in walk:
        if isinstance(member, Member) and member.offset in waiting:
            yield sample_of(member, waiting.pop(member.offset))
            if not waiting:
                return


def sample_of(member: Member, label: int | None) -> Sample:
    sample = Sample(_path(member).encode("utf-8", "surrogateescape"), member.offset)
    sample.add(sample.key.rpartition(b".")[2], member)
    if label is not None:
        sample.fields.append(b"cls")
        sample.values.append(b"%d" % label)
    return sample


def _path(member: Member) -> str:
    return "/".join(step for step in decoded(member.name).split("/") if step not in ("", ".", ".."))


def _key(path: str) -> str:
    folder, name = posixpath.split(path)
    return f"{folder}/{name.partition('.')[0]}"
