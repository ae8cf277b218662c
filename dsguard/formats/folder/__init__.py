"""Folders of images: flat, in class folders, or in splits of those."""

from dsguard.formats import loose
from dsguard.formats.base import Format
from dsguard.model.columns import Columns, Indices
from dsguard.model.parts import Part, Span


class Folder(Format):
    name = "folder"
    title = "an image folder"
    has_files = False
    copied_as = "list"

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span:
        labels = part.loose.labels if part.loose else None
        columns: Columns = {} if labels is None else {loose.LABEL: labels}
        return loose.pick(part, records, columns)


FORMAT = Folder()
