"""The image folders in an archive."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dsguard import sniff, storage
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.trees import ImageSet, image_sets
from dsguard.formats.zip import FORMAT, Members
from dsguard.formats.zip.directory import Directory, read_directory
from dsguard.model.columns import Blobs
from dsguard.model.finding import corrupt
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES, Part, Span
from dsguard.model.splits import split_in
from dsguard.text import plural

SPAN_MEMBERS = 4096
MAC_FOLDER = "__MACOSX/"
# Members that mark an office document, an e-book, or a Java or Android package.
DOCUMENT_MEMBERS = frozenset(
    ("[Content_Types].xml", "mimetype", "META-INF/MANIFEST.MF", "AndroidManifest.xml")
)


def survey(file: str, hints: Hints) -> list[Part]:
    is_named = file.lower().endswith(FORMAT.suffixes) or hints.format == FORMAT.name
    with storage.open_file(file) as opened:
        if file.lower().endswith(".npz") or not (is_named or FORMAT.recognises(opened.read(0, 4))):
            raise NotThisFormatError
        directory = read_directory(opened)
        if not directory.names and not FORMAT.recognises(opened.read(0, 4)):
            raise NotThisFormatError
    if not is_named and not DOCUMENT_MEMBERS.isdisjoint(directory.names):
        raise NotThisFormatError
    parts = _parts(file, directory)
    if directory.damage and (parts or is_named):
        parts = parts or [Part(FORMAT.name, file, records=0, batched=False)]
        message = f"{directory.damage}; {plural(len(directory.names), 'member')} could still be found"
        damage = corrupt(message)
        return [replace(part, findings=(damage, *part.findings)) for part in parts]
    if not parts and not is_named:
        raise NotThisFormatError
    return parts


def _parts(file: str, directory: Directory) -> list[Part]:
    names = [name.replace("\\", "/") for name in directory.names]
    paths = [posixpath.normpath(f"/{name}").lstrip("/") for name in names]
    images, others, folders = [], [], []
    for member, (name, path) in enumerate(zip(names, paths, strict=True)):
        if name.endswith("/"):
            folders.append(member)
        elif path.lower().endswith(sniff.IMAGE_SUFFIXES) and not path.startswith(MAC_FOLDER):
            images.append(member)
        else:
            others.append(member)
    images_at, others_at, folders_at = (
        [paths[member] for member in kind] for kind in (images, others, folders)
    )
    sets = image_sets(images_at, others_at, folders_at, name=split_in(posixpath.basename(file)) or "")
    everything = Members("", Blobs.of_text(paths), directory.entries)
    parts = []
    for found in sets:
        rows = np.array(images)[found.members]
        members = Members(found.folder, everything.names[rows], everything.entries[rows], found.labels)
        parts.append(_part(file, found, members, name=_name(found) if len(sets) > 1 else ""))
    if parts and others:
        rest = Members("", everything.names[np.array(others)], everything.entries[others], are_records=False)
        layout = replace(parts[0].layout, others=rest.names)
        parts[0] = replace(parts[0], side_spans=tuple(_spans(file, rest)), layout=layout)
    return parts


def _name(found: ImageSet) -> str:
    return posixpath.join(found.folder, "" if found.batched else "*").rstrip("/") or "."


def _part(file: str, found: ImageSet, members: Members, name: str) -> Part:
    return Part(
        FORMAT.name,
        file,
        spans=tuple(_spans(file, members)),
        records=len(found.members),
        name=name,
        split=found.split,
        signature=repr(found.classes),
        inferred=found.inferred + (f" in {found.folder}" if found.folder and not name else ""),
        classes=found.classes,
        batched=found.batched,
        seekable=True,
        ordered=False,
        immovable=found.immovable,
        traits=found.traits,
        findings=tuple(replace(finding, file=file, key=finding.file) for finding in found.findings),
        layout=members,
    )


def _spans(file: str, members: Members) -> Iterator[Span]:
    return (members.span(file, rows) for rows in members.lots(SPAN_BYTES, SPAN_MEMBERS))
