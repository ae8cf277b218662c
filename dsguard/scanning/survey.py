"""Have workers find out what files are, remembering the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xxhash import xxh3_128_digest

from dsguard import storage
from dsguard.inspection.probe import Probed, probe_files, promised_format, stand_in
from dsguard.model.finding import UNCHECKED, Finding, corrupt, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import SPAN_BYTES
from dsguard.scanning.session import Session
from dsguard.storage import Stamp
from dsguard.workers import Lost

MOST_PER_TASK = 256
# So many large files keep the workers busy with a file each.
ENOUGH_FILES = 128

type Stamps = dict[str, Stamp | None]


@dataclass(frozen=True)
class Surveyed:
    probed: Probed
    # Of the file, taken before it was read, and of all that it depends on.
    stamps: Stamps
    # What its results are filed under in the cache; None if a change to it might go unnoticed.
    key: object | None


def stamps_of(paths: Iterable[str]) -> Stamps:
    stamps: Stamps = {}
    for store, members in groupby(paths, storage.store):
        listed = list(members)
        stamps |= zip(listed, store.stamps(listed), strict=True)
    return stamps


def survey(files: Sequence[str], hints: Hints, session: Session) -> dict[str, Surveyed]:
    stamps = stamps_of(files)
    if sum(stamp.size > SPAN_BYTES for stamp in stamps.values() if stamp) >= ENOUGH_FILES:
        hints = replace(hints, uncut=True)
    keys = {file: (file, storage.store(file).absolute(file), stamps[file], hints) for file in files}
    results: dict[str, Surveyed] = {}
    for file in files:
        known: Surveyed | None = stamps[file] and session.cache.get(keys[file])
        if known and (len(known.stamps) == 1 or stamps_of(known.stamps) == known.stamps):
            results[file] = known
    unknown = [file for file in files if file not in results]
    large = (file for file in unknown if (stamp := stamps[file]) and stamp.size > 4 * SPAN_BYTES)
    if expected := next(filter(None, map(promised_format, large)), None):
        # One worker cuts a large file into spans. Meanwhile another can get ready to read them.
        session.pool.warm_up([expected.module("read")], workers=2)
    for file, probed in _probe(unknown, hints, session).items():
        depends = dict.fromkeys(path for part in probed.parts for path in part.depends if path != file)
        all_stamps = {file: stamps[file]} | stamps_of(depends)
        settled = all(stamp is None or stamp.settled < session.started for stamp in all_stamps.values())
        dependable = stamps[file] is not None and settled and _lasts(probed)
        key = xxh3_128_digest(ascii((keys[file], all_stamps)).encode()) if dependable else None
        results[file] = Surveyed(probed, all_stamps, key)
        if dependable:
            session.cache.put(keys[file], results[file])
    return {file: results[file] for file in files}


def _lasts(probed: Probed) -> bool:
    """What a list means depends on which of its files exist, so lists are read every time."""
    return not probed.fault and not any(
        part.loose or part.members or any(finding.rule == UNCHECKED for finding in part.findings)
        for part in probed.parts
    )


def _probe(files: list[str], hints: Hints, session: Session) -> dict[str, Probed]:
    results: dict[str, Probed] = {}
    suspects: set[str] = set()
    step = min(max(len(files) // 64, 4), MOST_PER_TASK)
    lots = [files[first : first + step] for first in range(0, len(files), step)]
    with session.progress("opening", len(files), "file") as advance:
        while lots:
            again = []
            tasks = ((lot, hints) for lot in lots)
            for position, outcome in session.pool.map(probe_files, tasks):
                lot = lots[position]
                if not isinstance(outcome, Lost):
                    results |= zip(lot, outcome, strict=True)
                    advance(len(lot))
                    continue
                blamed = lot[outcome.record or 0]
                if blamed in suspects or outcome.fate == "hung":
                    results[blamed] = stand_in(blamed, lost_reader(outcome))
                else:
                    suspects.add(blamed)
                    again.append([blamed])
                again += filter(None, [[file for file in lot if file != blamed]])
            lots = again
    return results


def lost_reader(lost: Lost) -> Finding:
    if lost.fate == "crashed":
        return corrupt(f"is damaged: the process that read it {lost.how}")
    return unchecked(f"the process that read it {lost.how}")
