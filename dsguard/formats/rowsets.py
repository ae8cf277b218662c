"""Which arrays of a file have one row per record, judged from names and shapes alone.

Arrays are first sorted into scopes: splits, then groups that stand for themselves. In a scope, the main
input sets the length, and the arrays of that length move with it. An array of another length is a
fault, a reason for doubt, or simply other data.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from dsguard import text
from dsguard.errors import UsageError
from dsguard.formats.arrays import names
from dsguard.formats.arrays.misfits import Candidate, count_mismatch, is_one_sample, judge
from dsguard.formats.arrays.names import Meaning
from dsguard.model.finding import Finding
from dsguard.model.options import Hints

# Beyond these, a file holds an array or a group per sample rather than a row per sample.
MAX_ROW_SETS = 100
MAX_COLUMNS = 2000
MAX_TENSORS = 32
MAX_CLASSES = 1000

WAY_OUT = "name the arrays that move together with --arrays"


@dataclass(frozen=True)
class RowSet:
    # Tells the row sets of a file apart.
    name: str
    split: str | None
    rows: int
    # The main input comes first.
    members: tuple[str, ...]
    # The main label comes first.
    labels: tuple[str, ...]
    # Whether the user or the names say that these are training data.
    named: bool
    # One for each array that should have these rows and has another number.
    findings: tuple[Finding, ...] = ()
    # Why moving the rows would be a guess.
    doubt: str | None = None


def infer(arrays: Sequence[Candidate], hints: Hints) -> tuple[list[RowSet], list[Finding]]:
    """The row sets, and the findings that belong to none of them."""
    arrays = _with_meanings([array for array in arrays if array.shape], hints)
    if hints.arrays:
        return _chosen(arrays, [*hints.arrays, *filter(None, [hints.labels])]), []
    if not hints.labels and _are_weights(arrays):
        return [], []
    scopes = _by(_eligible(arrays), lambda array: names.split_of(array.name))
    unsplit = scopes.pop(None, [])
    for split, scope in list(scopes.items()):
        if _only_selects(scope, unsplit):
            unsplit += [replace(array, meaning=Meaning.INDEX) for array in scopes.pop(split)]
    sets = [found for split, scope in scopes.items() for found in _in_split(scope, split)]
    if not sets or _stand_alone(unsplit, scopes.values()):
        sets += _in_split(unsplit, None)
    if len(sets) > MAX_ROW_SETS:
        return [], [finding for found in sets for finding in found.findings]
    return _doubted(sets, arrays), []


def _by[Key: Hashable](
    arrays: Iterable[Candidate], key: Callable[[Candidate], Key]
) -> dict[Key, list[Candidate]]:
    groups = defaultdict(list)
    for array in arrays:
        groups[key(array)].append(array)
    return dict(groups)


def _answers_to(array: Candidate, name: str) -> bool:
    return name.strip("/") in (array.name, names.leaf_of(array.name))


def _called(arrays: Sequence[Candidate], name: str) -> list[Candidate]:
    """The array of that path, or else those of that name in any group."""
    found = [array for array in arrays if _answers_to(array, name)]
    if not found:
        there = text.some([array.name for array in arrays], 8) or "none"
        raise UsageError(f"has no array with rows named {name!r}; its arrays are: {there}")
    return [array for array in found if array.name == name.strip("/")] or found


def _with_meanings(arrays: Sequence[Candidate], hints: Hints) -> list[Candidate]:
    shapes = {array.name.lower(): array.shape for array in arrays}
    chosen = {array.name for array in _called(arrays, hints.labels)} if hints.labels else set()

    def meaning(array: Candidate) -> Meaning:
        if array.name in chosen:
            return Meaning.LABEL
        meant = names.meaning_of(array.name)
        doubtful = meant is Meaning.LABEL and (chosen or _is_coordinate(array.name, shapes))
        return Meaning.NONE if doubtful or (meant is Meaning.INDEX and not array.is_integer) else meant

    # In a file of very many arrays most mean nothing, and copying them would be half the work.
    return [a if (meant := meaning(a)) is a.meaning else replace(a, meaning=meant) for a in arrays]


def _is_coordinate(name: str, shapes: dict[str, tuple[int, ...]]) -> bool:
    """Whether a y is the y of a position, as in x, y, z or in bbox_y."""
    words = names.words_of(names.leaf_of(name))
    if "y" not in words:
        return False
    before, _, after = name.lower().rpartition("y")
    partner = shapes.get(f"{before}x{after}")
    return len(words) > 1 if partner is None else len(partner) == 1 and len(shapes) > 2 and len(words) > 1


def _chosen(arrays: Sequence[Candidate], wanted: Sequence[str]) -> list[RowSet]:
    matches = [_called(arrays, name) for name in wanted]
    chosen = list({array.name: array for match in matches for array in match}.values())
    if all(names.split_of(array.name) for array in chosen):
        scopes = _by(chosen, lambda array: names.split_of(array.name))
    elif all(len(match) > 1 for match in matches):
        scopes = _by(chosen, lambda array: names.stem_of(names.parent_of(array.name)).lower())
    else:
        scopes = {None: chosen}
    sets = []
    for split, scope in scopes.items():
        main = _main(scope)
        odd = tuple(count_mismatch(array, main, "error") for array in scope if array.rows != main.rows)
        doubt = f"{odd[0].array} {odd[0].message}; give --arrays only arrays of one length" if odd else None
        members = [array for array in scope if array.rows == main.rows]
        sets.append(
            replace(_row_set(main, members, split or "", split), named=True, findings=odd, doubt=doubt)
        )
    return sets


def _are_weights(arrays: Sequence[Candidate]) -> bool:
    weights = sum(names.is_weight(array.name) for array in arrays)
    return weights >= max(2, len(arrays) / 2) and not _is_complete(arrays)


def _eligible(arrays: Sequence[Candidate]) -> list[Candidate]:
    """Without the parts of sparse matrices, and arrays that are one sample each."""
    sparse = {array.name.removesuffix("indptr") for array in arrays if array.name.endswith("indptr")}
    sparse_values = {prefix + "data" for prefix in sparse}
    plain = [a for a in arrays if a.name not in sparse_values and not names.is_bookkeeping(a.name)]
    families = _by(plain, lambda a: (names.parent_of(a.name), re.sub(r"\d+", "0", names.leaf_of(a.name))))
    single = [array for family in families.values() if not _are_samples(family) for array in family]
    groups = _by(single, lambda array: names.parent_of(array.name)).values()
    return [
        array
        for group in groups
        if len(group) <= MAX_COLUMNS and sum(len(array.shape) > 1 for array in group) <= MAX_TENSORS
        for array in group
    ]


def _are_samples(family: Sequence[Candidate]) -> bool:
    """Whether arrays that differ only in a number are img_001, img_002, rather than columns or folds."""
    first = family[0]
    if len(family) < 4 or names.split_of(names.leaf_of(first.name)):
        return False
    if any(array.rows != first.rows for array in family) or first.rows == 1:
        return True
    plain_columns = len(first.shape) == 1 or first.meaning is Meaning.LABEL
    return not plain_columns and (len(family) > 8 or "data" not in first.name)


def _only_selects(scope: Sequence[Candidate], unsplit: Sequence[Candidate]) -> bool:
    """Whether the arrays of a split are like train_idx or is_train, which pick from one common row set."""
    lists = all(len(a.shape) == 1 and a.is_integer and a.meaning is not Meaning.INPUT for a in scope)
    return lists and any(len(a.shape) > 1 or a.meaning is Meaning.INPUT for a in _leaders(unsplit))


def _stand_alone(unsplit: Sequence[Candidate], splits: Iterable[Sequence[Candidate]]) -> bool:
    """Whether arrays outside every split are records too, like the unlabelled images of STL-10."""
    shapes = {_main(scope).shape[1:] for scope in splits} - {()}
    return _is_complete(unsplit) or any(array.shape[1:] in shapes for array in _leaders(unsplit))


def _in_split(scope: list[Candidate], split: str | None) -> list[RowSet]:
    groups = _own_groups(scope)
    sets = []
    for group, arrays in groups.items():
        stem = names.stem_of(group).lower() or "group"
        sets += _peel(arrays, group, split if split and stem == split else stem)
    # Groups whose arrays mostly disagree in length hold one sample each.
    if 2 * sum(len(found.members) > 1 or not found.doubt for found in sets) < len(sets) > 2:
        sets = []
    rest = [array for array in scope if names.parent_of(array.name) not in groups]
    if not groups or _is_complete(rest):
        sets += _peel(rest, split or "", split)
    return sets


def _own_groups(scope: Sequence[Candidate]) -> dict[str, list[Candidate]]:
    """Groups that each hold a row set: a/data, a/label beside b/data, b/label."""
    groups = _by(scope, lambda array: names.parent_of(array.name))
    complete = {group: arrays for group, arrays in groups.items() if _is_complete(arrays)}
    if len(complete) > 1:
        return {group: arrays for group, arrays in complete.items() if group}
    alike: dict[object, dict[str, list[Candidate]]] = defaultdict(dict)
    for group, arrays in groups.items():
        if group and (len(arrays) > 1 or arrays[0].meaning is Meaning.INPUT):
            alike[names.parent_of(group), frozenset(names.leaf_of(a.name) for a in arrays)][group] = arrays
    home = names.parent_of(_main(scope).name) if scope else ""
    twins = next((twins for twins in alike.values() if home in twins), {})
    lengths = {_main(arrays).rows for arrays in twins.values()}
    return twins if len(lengths) > 1 or len(twins) > MAX_TENSORS else {}


def _peel(scope: list[Candidate], name: str, split: str | None) -> list[RowSet]:
    """The main row set of a scope, then any others that are plainly data with labels."""
    taken: list[tuple[Candidate, list[Candidate]]] = []
    rest, leaders = scope, _leaders(scope)
    while leaders and len(taken) <= MAX_ROW_SETS:
        main = _main(leaders)
        taken.append((main, [array for array in rest if _moves_with(array, main, scope)]))
        rest = [array for array in rest if not _moves_with(array, main, scope)]
        lengths = _by(rest, lambda array: array.rows).values()
        leaders = [array for alike in lengths if _is_complete(alike) for array in _leaders(alike)]
    if not taken or is_one_sample(taken[0][0], scope):
        return []
    sets = []
    for main, members in taken:
        stem = names.stem_of(main.name).lower()
        found = _row_set(main, members, *((name, split) if len(taken) == 1 else (main.name, stem)))
        nearest = [a for a in rest if main is min((m for m, _ in taken), key=lambda m: abs(m.rows - a.rows))]
        findings, doubted = judge(nearest, main, members)
        if doubted:
            differing = f"{main.name} has {main.rows:,} rows and {doubted.name} has {doubted.rows:,}"
            found = replace(found, findings=tuple(findings), doubt=f"{differing}; {WAY_OUT}")
        sets.append(found)
    return sets


def _is_complete(arrays: Sequence[Candidate]) -> bool:
    return {Meaning.INPUT, Meaning.LABEL} <= {array.meaning for array in arrays}


def _leaders(arrays: Sequence[Candidate]) -> list[Candidate]:
    return [array for array in arrays if array.meaning not in (Meaning.TABLE, Meaning.INDEX)]


def _main(arrays: Sequence[Candidate]) -> Candidate:
    def rank(array: Candidate) -> tuple[bool, bool, int]:
        substantial = len(array.shape) > 1 or array.dtype in ("vlen", "opaque") or len(arrays) <= 2
        is_input = array.meaning is Meaning.INPUT and substantial
        return is_input, array.meaning is not Meaning.LABEL, array.nbytes

    return max(_leaders(arrays) or arrays, key=rank)


def _moves_with(array: Candidate, main: Candidate, scope: Sequence[Candidate]) -> bool:
    """An equal length can be chance: a mean of 3 channels beside 3 images, 10 class names beside 10."""
    if array.rows != main.rows or array.meaning is not Meaning.TABLE:
        return array.rows == main.rows
    if array.rows in main.shape[1:] and names.describes_columns(array.name):
        return False
    labelled = any(other.meaning is Meaning.LABEL for other in scope)
    return not (labelled and array.rows <= MAX_CLASSES and names.lists_classes(array.name))


def _row_set(main: Candidate, members: Sequence[Candidate], name: str, split: str | None) -> RowSet:
    labels = [array for array in members if array.meaning is Meaning.LABEL]
    labels = labels or [array for array in members if array.is_integer and names.lists_classes(array.name)]
    labels.sort(key=lambda array: len(names.leaf_of(array.name)) if len(labels) > 1 else 0)
    return RowSet(
        name,
        split,
        main.rows,
        (main.name, *(array.name for array in members if array is not main)),
        tuple(array.name for array in labels),
        named=any(array.meaning in (Meaning.INPUT, Meaning.LABEL) for array in members),
    )


def _doubted(sets: list[RowSet], arrays: Sequence[Candidate]) -> list[RowSet]:
    """Rows cannot move while other arrays hold their positions."""
    members = {name for found in sets for name in found.members}
    pointers = [
        array.name
        for array in arrays
        if array.name not in members
        and array.is_integer
        and (array.meaning is Meaning.INDEX or _lists_a_split(array))
    ]
    if not pointers:
        return sets
    doubt = f"{text.some(pointers)} may hold row numbers, which moving rows would break; {WAY_OUT}"
    return [replace(found, doubt=doubt) for found in sets]


def _lists_a_split(array: Candidate) -> bool:
    return (
        len(array.shape) == 1
        and array.meaning is Meaning.NONE
        and bool(names.split_of(names.leaf_of(array.name)))
    )
