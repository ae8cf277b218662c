"""Labels and values that depend on their position."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from dsguard.model.columns import Array, Indices, blocks
from dsguard.model.facts import Fact
from dsguard.model.finding import Finding
from dsguard.rules import evidence
from dsguard.rules.base import Rule
from dsguard.rules.census import Census
from dsguard.rules.scene import Scene, row_arrays
from dsguard.text import plural

FALSE_ALARMS = 1 / 2000
# Smaller effects are real in a large dataset, and harmless. For two halves this is a shift of 0.4 sigma.
_BLOCK_EFFECT = 0.01
_RUN_EFFECT = 0.5
_STRETCHES = (2, 8, 32)
_CLASS_BINS = 32
_VALUE_BINS = 4
_MOST_COLUMNS = 16
_SHORTEST = 16


@dataclass(frozen=True)
class _Series:
    title: str
    values: Array
    # Each value's record, unless every record has one.
    records: Indices | None
    is_label: bool

    def positions(self, records: Indices) -> Indices:
        return records if self.records is None else np.searchsorted(self.records, records)


def _check(scene: Scene) -> Iterator[Finding]:
    dataset = scene.dataset
    if scene.held_out or not dataset.batched or dataset.records < _SHORTEST:
        return
    if not all(part.ordered for part in dataset.parts):
        return
    series = list(_series(scene))
    cuts = [
        np.arange(count + 1) * dataset.records // count
        for count in _STRETCHES
        if count * 8 <= dataset.records
    ]
    cuts = [np.array(dataset.bounds)] * (len(dataset.parts) > 1) + cuts
    needed = math.log(max(len(series), 1) * (len(cuts) + 1) / FALSE_ALARMS)
    for one in series:
        census = scene.labels if one.is_label else Census.of(one.values)
        if len(census.values) > 1 and (
            message := _sorted(one, census, needed) or _drifting(scene, one, census, cuts, needed)
        ):
            yield scene.finding(UNSHUFFLED.name, "warning", message, cause="in-order")
            return


def _series(scene: Scene) -> Iterator[_Series]:
    """The labels, and the main input. Other arrays may be ids or times, which are in order by nature."""
    labels = scene.facts.get(Fact.LABEL)
    if labels is not None:
        yield _known("the label", labels, None, is_label=True)
    inputs = [array for array in row_arrays(scene.dataset.parts[0]) if not array.is_label]
    main = max(inputs, key=lambda array: array.row_elements).name if inputs else None
    for name, probe in sorted(scene.facts.probes.items(), key=lambda item: not item[1].is_label):
        width = probe.values.shape[1]
        if probe.is_label and (labels is None or width > 1):
            for column in range(min(width, _MOST_COLUMNS)):
                yield _known(f"{name}[{column}]", probe.values[:, column], probe.records, is_label=False)
        elif not probe.is_label and width and main in (None, name):
            yield _known(f"the row mean of {name}", probe.values[:, 0], probe.records, is_label=False)


def _known(title: str, values: Array, records: Indices | None, is_label: bool) -> _Series:
    finite = np.isfinite(values)
    if finite.all():
        return _Series(title, values, records, is_label)
    return _Series(
        title, values[finite], np.flatnonzero(finite) if records is None else records[finite], is_label
    )


def _sorted(series: _Series, census: Census, needed: float) -> str | None:
    if not (series.is_label and census.mostly_whole):
        return None
    repeated = Census.of(series.values[1:][series.values[1:] == series.values[:-1]])
    repeats = np.zeros_like(census.counts)
    repeats[np.searchsorted(census.values, repeated.values)] = repeated.counts
    found = evidence.of_runs(census.counts, repeats)
    if found.nats < needed or found.effect < _RUN_EFFECT:
        return None
    changes = census.total - 1 - repeated.total
    return (
        f"is sorted or grouped by class: over {census.total:,} records of {len(census.values):,} classes "
        f"the label changes {plural(changes, 'time')}, against about "
        f"{round(changes / (1 - found.effect)):,} in a random order"
    )


def _drifting(
    scene: Scene, series: _Series, census: Census, cuts: list[Indices], needed: float
) -> str | None:
    classes = series.is_label and census.mostly_whole
    edges = _edges(census, _CLASS_BINS if classes else _VALUE_BINS)
    bins = np.zeros(len(series.values), np.uint8)
    for rows, edge in product(blocks(len(bins)), edges):
        bins[rows] += (series.values[rows] >= edge).view(np.uint8)
    for index, bounds in enumerate(cuts):
        stretches = list(pairwise(series.positions(bounds).tolist()))
        table = np.array(
            [np.bincount(bins[first:stop], minlength=len(edges) + 1) for first, stop in stretches]
        )
        found, block = evidence.of_blocks(table)
        if found.nats >= needed and found.effect >= _BLOCK_EFFECT:
            contrast = _contrast(series, census, slice(*stretches[block]), classes)
            if index == 0 and len(scene.dataset.parts) > 1:
                return f"its shards differ: in {scene.dataset.parts[block].path}, {contrast}"
            return (
                f"is not in random order: in records {bounds[block]:,} to {bounds[block + 1] - 1:,}, "
                f"{contrast}"
            )
    return None


def _edges(census: Census, bins: int) -> Array:
    """The lowest value of each bin but the first, for bins that are about equally full."""
    if len(census.values) <= bins:
        return census.values[1:]
    last = np.searchsorted(np.cumsum(census.counts), np.arange(1, bins) * census.total / bins)
    return np.unique(census.values.take(last + 1, mode="clip"))


def _contrast(series: _Series, census: Census, stretch: slice, classes: bool) -> str:
    inside = series.values[stretch]
    if not classes:
        here, overall = (
            "{:.3g} (quartiles {:.3g} and {:.3g})".format(*np.quantile(part, [0.5, 0.25, 0.75]))
            for part in (inside, series.values)
        )
        return f"{series.title} has a median of {here}, against {overall} overall"
    local = Census.of(inside)
    shares = census.counts[np.searchsorted(census.values, local.values)] / census.total
    most = int(np.argmax(local.counts / local.total - shares))
    return (
        f"class {local.values[most]:,.0f} makes up {local.counts[most] / local.total:.1%}, against "
        f"{shares[most]:.1%} overall"
    )


UNSHUFFLED = Rule(
    "unshuffled",
    summary="Labels or values that depend on position, or differ from shard to shard",
    finds="Records that are sorted or grouped by class, and stretches or shards whose labels, regression "
    "targets or inputs differ from the rest. The test is exact: it flags fewer than 1 in 2,000 shuffled "
    "datasets of any size, and passes over differences too small to matter. Class folders and validation "
    "splits are not tested.",
    hurts="Loaders that read in order shuffle only within a buffer or a file. Batches then hold few "
    "classes, the loss jumps at each new file, and accuracy stays low with no error.",
    fix="`dsguard shard SRC --shuffle` writes one exact permutation of the whole dataset, also when it is "
    "larger than memory. For a time series whose order matters, use `--ignore unshuffled`.",
    severity="Warning. A note with `--for torch` for formats that its samplers read at random.",
    check=_check,
    remedy=lambda fault: fault.shard("--shuffle"),
)
