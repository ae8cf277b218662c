"""The same record twice, by the hash of its inputs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np

from dsguard.model.columns import Array, Indices, Mask, blocks
from dsguard.model.dataset import Dataset
from dsguard.model.digests import repeats
from dsguard.model.facts import Fact
from dsguard.model.finding import Finding, Severity
from dsguard.model.options import Options
from dsguard.model.traits import ANNOTATIONS, TARGETS
from dsguard.rules.base import Rule
from dsguard.rules.census import Census
from dsguard.rules.commands import Fault, common_folder
from dsguard.rules.projects import counterparts
from dsguard.rules.scene import Scene
from dsguard.text import plural

# The report shows pairs, so more of these are listed than of other warnings.
_MOST_LISTED = 20_000
# Records up to this many bytes can repeat by chance, and do so by nature once this share of them does.
_TINY = 128
_NATURAL = 0.05
# Later stages must not have seen earlier ones. "trainval" holds both of the first two by design.
_STAGES = {
    **dict.fromkeys(("train", "training"), (0, 0)),
    "trainval": (0, 1),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), (1, 1)),
    **dict.fromkeys(("test", "testing", "holdout"), (2, 2)),
}


@dataclass(frozen=True)
class _Copies:
    """Records of one dataset, each with the record of `source` that it repeats."""

    scene: Scene
    records: Indices
    source: Scene
    twins: Indices

    def findings(self, summary: Finding, *, flood: bool, conflict: Severity = "warning") -> Iterator[Finding]:
        """`conflict` is the severity of a copy with another label."""
        own, theirs = self.scene.facts[Fact.LABEL][self.records], self.source.facts[Fact.LABEL][self.twins]
        differ = self._differ(own, theirs)
        if (flood or len(self.records) > _MOST_LISTED) and summary.rule not in self.scene.in_full:
            first = f"{self.scene.name(int(self.records[0]))} repeats {self._twin(int(self.twins[0]))}"
            conflicts = f", {differ.sum():,} of them with a different label" if differ.any() else ""
            message = f"{summary.message}{conflicts} (first, {first})"
            yield replace(summary, severity=conflict if conflicts else summary.severity, message=message)
            return
        other_label = replace(summary, severity=conflict, cause="other-label")
        for index, (record, twin) in enumerate(zip(self.records.tolist(), self.twins.tolist(), strict=True)):
            message = f"is a copy of {self._twin(twin)}"
            if differ[index]:
                here, there = _label(self.scene, own[index]), _label(self.source, theirs[index])
                message += f" with a different label: {here} here and {there} there"
            yield replace(
                other_label if differ[index] else summary,
                message=f"{message} ({summary.message})",
                record=record,
                twin=(self.source.dataset.path, twin),
            )

    def _twin(self, record: int) -> str:
        return self.source.name(record) + (
            "" if self.source is self.scene else f" of {self.source.dataset.path}"
        )

    def _differ(self, own: Array, theirs: Array) -> Array:
        """Splits may number their classes differently, so names count where both have them."""
        known = np.isfinite(own) & np.isfinite(theirs)
        ours, others = self.scene.dataset.classes, self.source.dataset.classes
        if ours and others and ours != others:
            numbers = {name: number for number, name in enumerate(others)}
            renumbered = np.array([numbers.get(name, -1) for name in ours])
            own = renumbered.take(np.where(known, own, 0).astype(np.int64), mode="clip")
        return np.asarray(known & (own != theirs))


def _label(scene: Scene, label: float) -> str:
    classes = scene.dataset.classes
    return classes[int(label)] if label % 1 == 0 and 0 <= label < len(classes) else f"{label:.10g}"


def _known(scene: Scene) -> Mask:
    """Only sound records count. Empty files are all alike, and are reported as what they are."""
    return np.asarray(scene.fine & (scene.facts[Fact.DIGEST] != 0))


def _digests(scene: Scene) -> Array:
    """In rising order."""
    known: Array = scene.facts[Fact.DIGEST][_known(scene)]
    known.sort()
    return known


def _holding(scene: Scene, digests: Array) -> Indices:
    """The sound records with one of these sorted digests. A table of low bits rules out most at once."""
    column = scene.facts[Fact.DIGEST]
    low = np.uint64((1 << min(len(digests).bit_length() + 4, 26)) - 1)
    table = np.zeros(int(low) + 1, bool)
    table[digests & low] = True
    found = []
    for rows in blocks(len(column)):
        block = column[rows]
        maybe = np.flatnonzero(table[block & low] & scene.fine[rows])
        nearest = digests.take(np.searchsorted(digests, block[maybe]), mode="clip")
        found.append(rows.start + maybe[nearest == block[maybe]])
    return np.concatenate(found)


def _first_with(scene: Scene, records: Indices, digests: Array) -> Indices:
    """For each digest, the first of these records that has it."""
    distinct, firsts = np.unique(scene.facts[Fact.DIGEST][records], return_index=True)
    return records[firsts[np.searchsorted(distinct, digests)]]


def _is_tiny(scene: Scene) -> bool:
    return not scene.facts[Fact.ENCODING].any() and bool(scene.facts[Fact.SIZE].mean() <= _TINY)


def _is_hashed(scene: Scene) -> bool:
    are_inputs = scene.dataset.batched and not scene.has(TARGETS)
    return are_inputs and scene.dataset.records > 0 and scene.facts.get(Fact.DIGEST) is not None


def _first_of_each_file(scene: Scene, records: Indices) -> Indices:
    firsts = {scene.name(record): record for record in reversed(records.tolist())}
    return np.sort(np.fromiter(firsts.values(), np.int64))


def _duplicates(scene: Scene) -> Iterator[Finding]:
    if not _is_hashed(scene):
        return
    column = scene.facts[Fact.DIGEST]
    known = _known(scene)
    total = int(np.count_nonzero(known))
    if total == len(column):
        records, twins = repeats(column)
    else:
        records, twins = np.flatnonzero(known)[np.stack(repeats(column[known]))]
    tiny = len(records) > 0 and _is_tiny(scene)
    if not len(records) or (
        tiny and len(records) > max(total * _NATURAL, 3) and DUPLICATE.name not in scene.in_full
    ):
        return
    if scene.has(ANNOTATIONS):
        alike = _first_of_each_file(scene, np.union1d(records, twins))
        records, twins = alike[np.stack(repeats(column[alike]))]
    tally = f"{len(records):,} of {plural(total, 'record')} repeat an earlier one"
    flood = len(records) > max(total / 2, 20)
    summary = scene.summary(DUPLICATE.name, "note", tally, "copy")
    # Equal features with different outcomes are ordinary in a table.
    conflict: Severity = "note" if tiny else "warning"
    yield from _Copies(scene, records, scene, twins).findings(summary, flood=flood, conflict=conflict)


def _must_differ(earlier: str, later: str) -> bool:
    """Folds share records with each other's splits by design, but none with a test set outside them all."""
    (fold, _, first), (other_fold, _, second) = earlier.rpartition("-"), later.rpartition("-")
    if first in _STAGES and second in _STAGES:
        is_final = not other_fold and _STAGES[second] == _STAGES["test"]
        return (fold == other_fold or is_final) and _STAGES[first][1] < _STAGES[second][0]
    if fold or other_fold:
        return (
            first == second and fold in _STAGES and other_fold in _STAGES and _must_differ(fold, other_fold)
        )
    return first not in _STAGES and second not in _STAGES and first < second


def _leaks(scenes: list[Scene]) -> Iterator[Finding]:
    leaks = [leak for scene, source in _suspects(scenes) if (leak := _leak(scene, source))]
    # One command for all the splits in a folder, since a copy of two would keep their leaks into a third.
    together: dict[tuple[str, ...], list[Dataset]] = defaultdict(list)
    for leak in leaks:
        together[_surroundings(leak)] += leak.source.dataset, leak.scene.dataset
    for leak in leaks:
        total = np.count_nonzero(_known(leak.scene))
        tally = (
            f"{len(leak.records):,} of {total:,} {leak.scene.dataset.split} records "
            f"are also in {leak.source.dataset.split}"
        )
        summary = leak.scene.summary(SPLIT_LEAK.name, "warning", tally, "copy")
        fix = _without_leaks(together[_surroundings(leak)], leak.scene.options)
        yield from leak.findings(replace(summary, fix=fix), flood=False)


def _surroundings(leak: _Copies) -> tuple[str, ...]:
    held, trained = leak.scene.dataset, leak.source.dataset
    folder = common_folder([held.path, trained.path])
    return held.family, folder, held.format, trained.format, (held.split or "").rpartition("-")[0]


def _suspects(scenes: list[Scene]) -> Iterator[tuple[Scene, Scene]]:
    """Pairs of a held-out split and an earlier one that may share a record."""
    families: dict[str, dict[str, list[Scene]]] = defaultdict(lambda: defaultdict(list))
    for scene in scenes:
        if scene.dataset.split and _is_hashed(scene):
            families[scene.dataset.family][scene.dataset.split].append(scene)
    for splits in families.values():
        for earlier, later in permutations(splits, 2):
            if not _must_differ(earlier, later):
                continue
            for trained, held in counterparts(splits[earlier], splits[later]):
                sources = _overlapping(trained, held)
                yield from product(_overlapping(held, sources), sources)


def _overlapping(scenes: list[Scene], others: list[Scene]) -> list[Scene]:
    """Those that share a record with one of the others. This saves trying thousands of datasets in pairs."""
    if len(scenes) <= 1 or not others:
        return scenes if others else []
    digests = np.sort(np.concatenate([_digests(other) for other in others]))
    return [scene for scene in scenes if len(_holding(scene, digests))]


def _leak(scene: Scene, source: Scene) -> _Copies | None:
    held = _digests(scene)
    originals = _holding(source, held)
    if not len(originals):
        return None
    records = _holding(scene, np.unique(source.facts[Fact.DIGEST][originals]))
    if _is_tiny(scene) and len(records) <= _by_chance(source, len(held)):
        return None
    return _Copies(scene, records, source, _first_with(source, originals, scene.facts[Fact.DIGEST][records]))


def _by_chance(source: Scene, draws: int) -> float:
    """How many of so many fresh records may equal one of `source`, going by how often its own do."""
    counts = Census.of(_digests(source)).counts
    expected = draws * float(counts[counts > 1].sum() / counts.sum())
    return 2 * expected + 4 * math.sqrt(expected)


def _without_leaks(splits: list[Dataset], options: Options) -> str | None:
    """The copy has to see the splits together to know what to leave out, and one copy has one format."""
    if len({split.format for split in splits}) > 1:
        return None
    sources = tuple(dict.fromkeys(source for split in splits for source in split.sources))
    return Fault(
        SPLIT_LEAK.name, "warning", None, None, True, replace(splits[0], sources=sources), options
    ).drop()


DUPLICATE = Rule(
    "duplicate",
    summary="The same record twice in a dataset",
    finds="Records whose inputs are byte for byte those of an earlier one. Labels are compared apart, so "
    "copies with different labels stand out. Re-encoded or resized copies are not found. Rows of a few "
    "bytes that often repeat do so by nature, and are left alone. So are masks, and the rows of a table "
    "that give several boxes or captions for one file.",
    hurts="Copies weigh more in training, and end up on both sides of a random split. Copies with different "
    "labels cannot both be right.",
    fix="`dsguard shard SRC --drop duplicate` keeps the first of each.",
    severity="Note, and a warning where the labels differ.",
    check=_duplicates,
    remedy=Fault.drop,
)

SPLIT_LEAK = Rule(
    "split-leak",
    summary="The same record in two splits",
    finds="Validation and test records whose inputs are byte for byte in an earlier split, also where the "
    "splits are in different formats. `trainval` may hold `val`. Where a path holds several folds or "
    "projects, each split is compared with its own counterpart: `a/val` with `a/train` and not `b/train`, "
    "`test1.txt` with `train1.txt`. To compare any other two, give just those as the paths. A `train.csv` "
    "beside the pieces that it was cut into is no split.",
    hurts="The model is tested on what it was trained on, so the reported accuracy is higher than the real "
    "one.",
    fix="`dsguard shard TRAIN TEST -o DIR --drop split-leak` copies the splits without the held-out copies.",
    severity="Warning.",
    compare=_leaks,
)
