"""A dataset's facts, boiled down to the few numbers that its charts draw."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dsguard.model.columns import Array
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact
from dsguard.model.options import Options
from dsguard.rules.scene import framework_of
from dsguard.text import plural

MOST_BARS = 12
FEWEST_COLUMNS, MOST_COLUMNS = 8, 64
COLOURS = 8
LONGEST_LABEL = 40


@dataclass(frozen=True)
class Bars:
    title: str
    rows: list[tuple[str, int]]
    caption: str = ""


@dataclass(frozen=True)
class Mix:
    """Columns that each show the shares of the same few groups of labels."""

    title: str
    legend: list[str]
    columns: list[tuple[str, list[float]]]


def charts(dataset: Dataset, options: Options) -> list[Bars | Mix]:
    found: list[Bars | Mix | None] = [_classes(dataset), _sizes(dataset), _steps(dataset, options)]
    if grouped := _label_groups(dataset):
        # Too few columns would show a small sorted dataset as well mixed.
        columns = min(max(dataset.records // 25, FEWEST_COLUMNS), MOST_COLUMNS, dataset.records)
        edges = np.linspace(0, dataset.records, columns + 1).astype(int)
        found.append(_mix("Label mix along the dataset", edges, "records", *grouped))
        if len(dataset.parts) > 1:
            step = -(-len(dataset.parts) // MOST_COLUMNS)
            edges = np.array([*dataset.bounds[:-1:step], dataset.records])
            found.append(_mix("Label mix by shard", edges, "shards with the records", *grouped))
    return [chart for chart in found if chart]


def _class_labels(dataset: Dataset) -> Array | None:
    labels = dataset.facts.get(Fact.LABEL)
    known = None if labels is None else labels[np.isfinite(labels)]
    return known if known is not None and len(known) and not (known % 1).any() else None


def _class_name(dataset: Dataset, label: float) -> str:
    if label % 1:
        return f"{label:g}"
    return (
        dataset.classes[int(label)][:LONGEST_LABEL] if 0 <= label < len(dataset.classes) else f"{label:.0f}"
    )


def _classes(dataset: Dataset) -> Bars | None:
    labels = _class_labels(dataset)
    if labels is None:
        return None
    values, counts = np.unique(labels, return_counts=True)
    shown, caption = np.arange(len(values)), plural(len(values), "class", "classes")
    if len(values) > MOST_BARS:
        by_size = np.argsort(-counts, kind="stable")
        shown = np.concatenate([by_size[: MOST_BARS // 2], by_size[-MOST_BARS // 2 :]])
        caption += "; the largest and the smallest"
    return Bars("Class counts", [(_class_name(dataset, values[i]), int(counts[i])) for i in shown], caption)


def _sizes(dataset: Dataset) -> Bars | None:
    known = dataset.facts[Fact.HEIGHT] > 0
    if not known.any():
        return None
    heights, widths = dataset.facts[Fact.HEIGHT][known], dataset.facts[Fact.WIDTH][known]
    shapes, counts = np.unique(heights.astype(np.uint64) << np.uint64(32) | widths, return_counts=True)
    sides = np.minimum(heights, widths)
    caption = f"shorter side from {sides.min():,} to {sides.max():,} pixels"
    if len(shapes) <= MOST_BARS:
        rows = [
            (f"{shape >> 32} x {shape & 0xFFFFFFFF}", n)
            for shape, n in zip(shapes.tolist(), counts.tolist(), strict=True)
        ]
        return Bars("Image sizes, height by width", rows, caption)
    octaves = sorted(Counter(np.frexp(sides)[1].tolist()).items())
    return Bars(
        "Image sizes, by shorter side", [(f"{2**k // 2:,} to {2**k - 1:,}", n) for k, n in octaves], caption
    )


def _steps(dataset: Dataset, options: Options) -> Bars | None:
    if options.batch_size is None or not dataset.batched or not dataset.records:
        return None
    framework = framework_of(options)
    shares = framework.divide(dataset, options)
    steps = shares.steps(options.batch_size, options.drop_last)
    by_share = np.argsort(shares.records, kind="stable")
    shown = np.unique(np.concatenate([by_share[: MOST_BARS // 2], by_share[-MOST_BARS // 2 :]]))
    rows = [
        (f"{framework.process} {rank} ({shares.records[rank]:,} records)", int(steps[rank])) for rank in shown
    ]
    caption = f"batches of {options.batch_size:,}, divided {shares.how}"
    return Bars(
        "Steps by rank", rows, caption + "; the smallest and the largest shares" * (len(steps) > len(shown))
    )


def _label_groups(dataset: Dataset) -> tuple[Array, Array, list[str]] | None:
    """Records, the colour of each, and what the colours mean. Many classes, or targets, go by ranges."""
    labels = dataset.facts.get(Fact.LABEL)
    if labels is not None:
        records = np.flatnonzero(np.isfinite(labels))
        values = labels[records]
    elif probe := next((probe for probe in dataset.facts.probes.values() if probe.is_label), None):
        records, values = probe.records, probe.values[:, 0]
    else:
        return None
    distinct = np.unique(values)
    if len(distinct) < 2:
        return None
    if len(distinct) <= COLOURS:
        return records, np.searchsorted(distinct, values), [_class_name(dataset, label) for label in distinct]
    groups = np.array_split(distinct, COLOURS)
    colours = np.searchsorted([group[-1] for group in groups], values)
    return records, colours, [f"{g[0]:.4g}" + f" to {g[-1]:.4g}" * (len(g) > 1) for g in groups]


def _mix(title: str, edges: Array, unit: str, records: Array, colours: Array, legend: list[str]) -> Mix:
    columns = []
    for index, some in enumerate(np.split(colours, np.searchsorted(records, edges[1:-1]))):
        shares = np.bincount(some, minlength=len(legend)) / max(len(some), 1)
        columns.append((f"{unit} {edges[index]:,} to {edges[index + 1] - 1:,}", shares.round(3).tolist()))
    return Mix(title, legend, columns)
