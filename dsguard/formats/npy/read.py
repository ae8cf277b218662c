"""The Reader of NumPy files."""

from dataclasses import replace

from dsguard import sniff, storage, text
from dsguard.formats.arrays import names
from dsguard.formats.arrays.batches import read
from dsguard.formats.arrays.contiguous import Contiguous
from dsguard.formats.arrays.fields import interpret
from dsguard.formats.arrays.model import cut_off
from dsguard.formats.arrays.parts import Contents, parts_of
from dsguard.formats.base import HEAD_BYTES
from dsguard.formats.npy import NAME, SIGNATURE, archive, header, pairs
from dsguard.model.finding import Finding
from dsguard.model.options import Hints
from dsguard.model.parts import Part

__all__ = ["interpret", "read", "survey"]


def survey(file: str, hints: Hints) -> list[Part]:
    if file.endswith(".cache"):
        # YOLO's trainers leave these pickles beside the labels, and rebuild them when they are gone.
        return []
    with storage.open_file(file) as opened:
        if opened.read(0, len(SIGNATURE)) != SIGNATURE:
            return parts_of(archive.contents_of(opened), hints)
    contents = Contents(NAME, file, depends=pairs.candidates(file))
    partners = pairs.label_files(file)
    if not partners:
        # The array of a lone file has no name that the user could know, nor one that its siblings share.
        is_label = names.meaning_of(pairs.stem_of(file)) is names.Meaning.LABEL
        _add(contents, file, name := "label" if is_label else "data")
        has_rows = hints.arrays and contents.arrays and contents.arrays[0].shape
        return parts_of(contents, Hints(arrays=(name,) if has_rows else ()))
    for member in (file, *partners):
        _add(contents, member, pairs.array_name(member))
    return [replace(part, companions=tuple(partners)) for part in parts_of(contents, hints)]


def _add(contents: Contents, file: str, name: str) -> None:
    def report(message: str, *, is_error: bool = True) -> None:
        contents.findings.append(
            Finding("container-corrupt", "error" if is_error else "warning", message, file=file)
        )

    with storage.open_file(file) as opened:
        head = opened.read(0, HEAD_BYTES)
        if not head.startswith(SIGNATURE):
            return report(f"should be a NumPy file, but {sniff.describe(head, opened.size)}")
        try:
            parsed = header.parse(opened.read(0, header.header_bytes(head)))
        except ValueError as error:
            return report(f"has a damaged header: {error}")
        end = parsed.size + parsed.data_bytes
        if opened.size < end:
            report(cut_off(opened.size, end))
        elif opened.size > end and not parsed.dtype.hasobject:
            report(
                f"has {text.size(opened.size - end)} after its array, which np.load ignores", is_error=False
            )
    source = Contiguous(
        file, parsed.size, parsed.shape, parsed.dtype.itemsize, opened.size - parsed.size, parsed.fortran
    )
    contents.arrays.append(parsed.array(name, source, source.gaps if parsed.data_bytes else ()))
    return None
