"""A shard is a folder of copies under their own names, with a list of them inside."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsguard import pulse
from dsguard.errors import RefusedError
from dsguard.formats import filenames, loose
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.carried import Carried, carried, unique
from dsguard.formats.list import FORMAT
from dsguard.formats.list.cells import cells_of, column_of
from dsguard.formats.list.dialects import PLAIN, Dialect
from dsguard.formats.list.names import Names
from dsguard.formats.list.read import stored_blobs
from dsguard.formats.list.survey import CLASS_FILES, Layout
from dsguard.model.columns import Blobs, Columns
from dsguard.model.options import Hints
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, Role

# A record under one of these names would be taken for the class names or for a manifest.
RESERVED = (*CLASS_FILES, "dsguard.json")


@dataclass
class Copies(Target):
    dialect: Dialect
    # The column that holds the files, and the one for each other cell of a line.
    files: str
    cells: dict[int, Carried]
    classes: tuple[str, ...]
    # Folders of an archive, which are left out of the names below them.
    tops: tuple[str, ...] = ()

    format = FORMAT.name
    suffix = ""
    hints = Hints(format=FORMAT.name)

    def __post_init__(self) -> None:
        self.inner = self.dialect.file_name

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        os.mkdir(path)
        names = Names((self.dialect.file_name, *RESERVED))
        lines = [self.dialect.line(self.dialect.header)] if self.dialect.header else []
        first = slot.first
        for block in blocks:
            columns = {index: cells_of(cell, block.columns[cell.name]) for index, cell in self.cells.items()}
            columns[self.dialect.path] = list(self._copy(block, first, path, names))
            lines += map(self.dialect.line, zip(*(columns[index] for index in sorted(columns)), strict=True))
            first += block.count
        _write_text(os.path.join(path, self.dialect.file_name), lines)
        # Without it, a shard that lacks a class would number the others differently.
        if self.classes and all(name.strip() and "\n" not in name for name in self.classes):
            _write_text(os.path.join(path, CLASS_FILES[0]), [f"{name}\n" for name in self.classes])

    def _copy(self, block: Block, first: int, shard: str, names: Names) -> Iterator[str]:
        """Write the block's files, and yield what the list calls each."""
        files = block.columns[self.files]
        assert isinstance(files, Blobs)
        if not files.present.all():
            raise RefusedError(f"some records have no {self.files} to write as a file; convert to webdataset")
        keys = block.keys.texts() if block.keys else [""] * block.count
        made = {shard}
        for position, (key, content) in enumerate(zip(keys, files, strict=True), first):
            top = next((top for top in self.tops if key.startswith(top)), "")
            name = names.take(key.removeprefix(top) or f"{position:09}", content)
            path = os.path.join(shard, filenames.as_path(name))
            if (folder := os.path.dirname(path)) not in made:
                os.makedirs(folder, exist_ok=True)
                made.add(folder)
            with open(path, "xb") as file:
                file.write(content)
            pulse.beat()
            yield name.rpartition(".")[0] if self.dialect.has_ids else name

    def recover(self, span: Span, batch: Batch) -> Columns:
        cells = {cell.name: column_of(cell, stored_blobs(batch, str(i))) for i, cell in self.cells.items()}
        return {self.files: batch.stored[loose.FILE], **cells}


def _write_text(path: str, lines: list[str]) -> None:
    with open(path, "x", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(lines)


def copier(parts: Sequence[Part]) -> Target:
    targets = [_copies(part) for part in parts]
    for part, target in zip(parts, targets, strict=True):
        if target != targets[0]:
            raise RefusedError(
                f"{part.path} and {parts[0].path} differ in their columns or classes, so one list cannot "
                "hold both; shard them one by one"
            )
    archived = (part.layout for part in parts if isinstance(part.layout, loose.Archived))
    return replace(targets[0], tops=tuple(f"{layout.folder}/" for layout in archived if layout.folder))


def _copies(part: Part) -> Copies:
    if not isinstance(part.layout, Layout):
        label = {1: Carried(loose.LABEL, Role.LABEL, np.dtype(np.int64), ())}
        return Copies(PLAIN, loose.FILE, label if part.classes else {}, part.classes)
    dialect = replace(part.layout.dialect, skip=0, has_text=False)
    cells = {int(name): Carried(name, Role.TEXT) for name in part.layout.cells}
    return Copies(dialect, loose.FILE, cells, part.classes)


def converter(schema: Schema) -> Target:
    fields = carried(schema)
    images = [field for field in fields if field.role is Role.IMAGE]
    files = images or [field for field in fields[:1] if field.role is Role.BYTES]
    if not files:
        raise RefusedError(
            "the records hold no encoded image to write as a file; encode raw pixels with --resize, "
            "or convert to hdf5 or npy"
        )
    if len(files) > 1:
        raise RefusedError(
            f"each record has several images ({files[0].name}, {files[1].name}), and a list names one; "
            "convert to webdataset"
        )
    others = [field for field in fields if field is not files[0]]
    cells = dict(enumerate(others, 1))
    if not others or (len(others) == 1 and others[0].role is Role.LABEL):
        return Copies(PLAIN, files[0].name, cells, schema.classes)
    taken: set[str] = set()
    titles = ("path", *(loose.LABEL if field.is_class else field.name for field in others))
    header = tuple(unique(title, taken) for title in titles)
    return Copies(
        Dialect("table", 0, len(header), delimiter=",", header=header), files[0].name, cells, schema.classes
    )
