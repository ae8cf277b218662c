"""Find out what a file is, by its content first and by its name second."""

from contextlib import suppress
from dataclasses import dataclass, field

from dsguard import pulse, sniff, storage
from dsguard.errors import MissingFileError, StorageError, UsageError, missing_extra, unexpected
from dsguard.formats import formats
from dsguard.formats.base import HEAD_BYTES, Format, NotThisFormatError
from dsguard.model.finding import UNCHECKED, Finding, corrupt, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import Part


@dataclass(frozen=True)
class Probed:
    parts: list[Part] = field(default_factory=list)
    is_image: bool = False
    # What is wrong with a file of no known format.
    fault: Finding | None = None
    # How the hints do not fit this file. They may still fit another.
    misfit: str | None = None


def probe_files(task: tuple[list[str], Hints]) -> list[Probed]:
    files, hints = task
    results = []
    for position, file in enumerate(files):
        pulse.at(position)
        results.append(probe(file, hints))
    return results


def probe(file: str, hints: Hints) -> Probed:
    try:
        with storage.open_file(file) as opened:
            head, size = opened.read(0, HEAD_BYTES), opened.size
    except MissingFileError:
        return stand_in(file, Finding("file-missing", "error", "is not there, or is a link to nothing"))
    except StorageError as error:
        return stand_in(file, unchecked(f"could not be read: {str(error).removeprefix(f'{file}: ')}"))
    # An image's signature is short enough to be a record's length or the name of a tar member.
    if sniff.encoding_of(head) and not any(found.recognises(head) for found in formats().values()):
        return Probed(is_image=True)
    forced = formats().get(hints.format or "")
    named = forced if forced and forced.has_files else promised_format(file)
    is_sound = False
    for candidate in _candidates(file, head, named):
        with suppress(NotThisFormatError):
            if (probed := _survey(candidate, file, hints)).parts:
                return probed
            is_sound = True
    if named is not None and not is_sound:
        if named.recognises(head):
            message = f"begins as {named.title} does, but is cut off or damaged; download or copy it again"
        else:
            message = f"should be {named.title}, but {sniff.describe(head, size)}"
        return stand_in(file, corrupt(message), named)
    if sniff.is_lfs_pointer(head):
        return Probed(fault=corrupt(sniff.describe(head, size)))
    return Probed()


def stand_in(file: str, finding: Finding, found: Format | None = None) -> Probed:
    """The result for a file that could not be surveyed."""
    found = found or promised_format(file)
    if found is None:
        return Probed(fault=finding if finding.rule == UNCHECKED else None)
    return Probed([Part(found.name, file, records=0, batched=False, findings=(finding,))])


def _survey(candidate: Format, file: str, hints: Hints) -> Probed:
    try:
        return Probed(candidate.reader.survey(file, hints))
    except NotThisFormatError:
        raise
    except UsageError as error:
        stood_in = stand_in(file, unchecked(str(error)), candidate)
        return Probed(stood_in.parts, misfit=str(error))
    except StorageError as error:
        reason = f"could not be read: {error}"
    except Exception as error:
        if isinstance(error, ImportError) and candidate.extra:
            reason = f"reading it {missing_extra(candidate.extra)}"
        else:
            reason = str(unexpected(error))
    return stand_in(file, unchecked(reason), candidate)


def promised_format(file: str) -> Format | None:
    return next((found for found in formats().values() if file.lower().endswith(found.suffixes)), None)


def _candidates(file: str, head: bytes, named: Format | None) -> list[Format]:
    known = formats().values()
    by_content = sorted((found for found in known if found.recognises(head)), key=lambda f: f is not named)
    by_name = [f for f in known if f is named or file.lower().endswith(f.maybe_suffixes)]
    if sniff.is_placeholder(head):
        # Zeros may be a user block or a wiped header, so only a format that is promised gets to look.
        by_name = by_name if head.startswith(b"\0") else []
    return list(dict.fromkeys(by_content + by_name))
