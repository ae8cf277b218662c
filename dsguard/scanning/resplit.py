"""Splits that the names get wrong and the records reveal: numbered folds, and a whole beside its pieces."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from dsguard.formats.filenames import nested_split
from dsguard.model.dataset import Dataset
from dsguard.model.digests import Digests
from dsguard.model.facts import Fact, Facts
from dsguard.model.parts import Part
from dsguard.model.splits import is_held_out, is_split_name
from dsguard.scanning.siblings import number_in

# Not all, since a script that cuts splits may also leave out a few bad records.
NEARLY_ALL = 0.9

# Each dataset's parts with their facts, before those are joined.
type Read = dict[Dataset, list[tuple[Part, Facts]]]


def folds_apart(read: Read) -> Read:
    """Make a dataset of each file where train_0 and val_0, train_1 and val_1 and so on are folds."""
    alike = defaultdict(list)
    for dataset in read:
        numbers = tuple(number_in(part.path) for part in dataset.parts)
        # Files that a source list or a manifest names are read as one, whatever they hold.
        is_by_name_alone = "*" in os.path.basename(dataset.path)
        if dataset.split and is_by_name_alone and len(numbers) > 1 and None not in numbers:
            alike[_project(dataset), numbers].append(dataset)
    folded = set()
    for splits in alike.values():
        if len(splits) > 1 and are_folds([[f[Fact.DIGEST] for _, f in read[d]] for d in splits]):
            folded.update(splits)
    apart: Read = {}
    for dataset, files in read.items():
        if dataset not in folded:
            apart[dataset] = files
            continue
        for index, (part, facts) in enumerate(files):
            fold = replace(
                dataset,
                path=f"{part.path}:{part.name}" if part.name else part.path,
                split=nested_split(f"fold{number_in(part.path)}", dataset.split),
                parts=[part],
                sources=(part.path,),
                facts=Facts() if index else dataset.facts,
            )
            apart[fold] = [(part, facts)]
    return apart


def _project(dataset: Dataset) -> str:
    folder = os.path.dirname(dataset.parts[0].path)
    return os.path.dirname(folder) if is_split_name(os.path.basename(folder)) else folder


def are_folds(splits: Sequence[Sequence[Digests]]) -> bool:
    """Folds divide the same records anew under each number. Shards hold other records under each."""
    rounds = list(zip(*splits, strict=True))
    first = _distinct(rounds[0])
    # Rows of a few values are alike in any file.
    if 2 * len(first) <= sum(map(len, rounds[0])):
        return False
    for later in map(_distinct, rounds[1:]):
        if not (_lies_in(later, first) and _lies_in(first, later)):
            return False
    are_copies = all(_lies_in(_distinct([a]), _distinct([b])) for a, b in zip(*rounds[:2], strict=True))
    return not are_copies and _would_leak(splits)


def _would_leak(splits: Sequence[Sequence[Digests]]) -> bool:
    """Beside copies of one training file, any small split makes each number's records nearly the same."""
    return any(
        np.isin(these, those, assume_unique=True).sum() > (1 - NEARLY_ALL) * len(these)
        for these, those in permutations(map(_distinct, splits), 2)
    )


def unname_wholes(datasets: list[Dataset]) -> None:
    """Take the split from a train.csv that was cut into train_split.csv and val_split.csv."""
    inside, below = defaultdict(list), defaultdict(list)
    for dataset in datasets:
        if dataset.split and dataset.batched:
            folder = os.path.dirname(dataset.path)
            inside[dataset.family, folder].append(dataset)
            if (above := os.path.dirname(folder)) != folder:
                below[dataset.family, above].append(dataset)
    for place, neighbours in inside.items():
        whole = max(neighbours, key=lambda dataset: dataset.records)
        others = [dataset for dataset in neighbours + below[place] if dataset is not whole]
        if whole.split in ("train", "training") and _has_both_sides(others) and _was_cut_into(whole, others):
            whole.split = None


def _has_both_sides(datasets: list[Dataset]) -> bool:
    return len({is_held_out(dataset.split) for dataset in datasets if dataset.split}) == 2


def _was_cut_into(whole: Dataset, others: list[Dataset]) -> bool:
    records = _distinct([whole.facts[Fact.DIGEST]])
    pieces = [
        other
        for other in others
        if other.records < whole.records and _lies_in(_distinct([other.facts[Fact.DIGEST]]), records)
    ]
    return _has_both_sides(pieces) and _lies_in(records, _distinct([p.facts[Fact.DIGEST] for p in pieces]))


def _distinct(pieces: Sequence[Digests]) -> Digests:
    digests = np.concatenate(pieces).astype(np.uint64)
    return np.unique(digests[digests != 0])


def _lies_in(digests: Digests, others: Digests) -> bool:
    return len(digests) > 0 and bool(np.isin(digests, others, assume_unique=True).mean() >= NEARLY_ALL)
