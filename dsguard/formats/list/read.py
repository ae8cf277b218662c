"""The files that a list names, with what the list says about each."""

from dsguard import sniff
from dsguard.formats import loose
from dsguard.formats.list.meaning import Meaning
from dsguard.formats.list.survey import survey
from dsguard.formats.loose import read
from dsguard.model.columns import Blobs
from dsguard.model.parts import Span
from dsguard.model.records import Batch, Content, Field, Role
from dsguard.payloads.wire import only

__all__ = ["interpret", "read", "survey"]


def interpret(span: Span, batch: Batch) -> Content:
    meaning: Meaning = span.where.meaning
    fields = _files(batch, meaning)
    if labels := meaning.labels:
        cells = [stored_blobs(batch, str(index)).texts() for index in labels.columns]
        fields[loose.LABEL] = labels.field(labels.texts(cells))
    fields |= {name: Field(Role.TEXT, batch.stored[str(index)]) for name, index in meaning.texts.items()}
    return Content(fields)


def stored_blobs(batch: Batch, name: str) -> Blobs:
    column = batch.stored[name]
    assert isinstance(column, Blobs)
    return column


def _files(batch: Batch, meaning: Meaning) -> dict[str, Field]:
    assert batch.keys is not None
    files, claimed = stored_blobs(batch, loose.FILE), loose.claims(batch.keys)
    are_images = meaning.all_images | (claimed != 0) | (sniff.encodings_of(files) != 0)
    fields = {}
    if meaning.all_images or (are_images & files.present).any():
        fields["image"] = Field(Role.IMAGE, only(files, are_images), claimed=claimed)
    if not fields or (~are_images & files.present).any():
        fields["data"] = Field(Role.BYTES, only(files, ~are_images))
    return fields
