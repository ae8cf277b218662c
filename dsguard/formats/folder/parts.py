"""The parts of a listed folder."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dsguard.formats import filenames, loose
from dsguard.formats.folder import FORMAT
from dsguard.formats.trees import ImageSet, image_sets
from dsguard.model.parts import Part
from dsguard.model.traits import PAIRED_IN


def image_parts(
    root: str,
    images: Sequence[str],
    others: Iterable[str],
    folders: Iterable[str],
    taken: Iterable[str] = (),
) -> list[Part]:
    """Paths are relative to `root`. `taken` are the files that belong to datasets of other formats."""
    name = os.path.basename(os.path.abspath(root))
    return [_part(root, found) for found in image_sets(images, others, folders, name=name, taken=taken)]


def _part(root: str, found: ImageSet) -> Part:
    folder = os.path.join(root, found.folder) if found.folder else root
    pairing = {} if found.paired_in is None else {PAIRED_IN: os.path.join(root, found.paired_in).rstrip("/")}
    return Part(
        FORMAT.name,
        # Images that lie beside class folders need a name apart from theirs.
        folder if found.batched or filenames.is_hidden(os.path.basename(found.folder)) else f"{folder}/*",
        records=len(found.names),
        split=found.split,
        inferred=found.inferred,
        classes=found.classes,
        loose=loose.files_in(folder, found.names, found.labels),
        batched=found.batched,
        seekable=True,
        ordered=False,
        immovable=found.immovable,
        traits=found.traits | pairing,
        findings=tuple(replace(f, file=os.path.join(root, f.file or "")) for f in found.findings),
    )
