"""Datasets made of facts alone."""

import numpy as np

from dsguard.model.dataset import Dataset
from dsguard.model.facts import Facts
from dsguard.model.options import Options
from dsguard.model.parts import Part
from dsguard.rules import judge


def dataset(counts, format="hdf5", split=None, columns=None, findings=(), probes=None, forms=None, **part):
    counts = [counts] if isinstance(counts, int) else list(counts)
    path = split or "data"
    parts = [Part(format, f"{path}-{index}", records=count, **part) for index, count in enumerate(counts)]
    columns = {name: np.asarray(column) for name, column in (columns or {}).items()}
    facts = Facts(sum(counts), columns, forms=forms or {}, probes=probes or {}, findings=list(findings))
    return Dataset(path, format, split, parts, (path,), facts=facts, bounds=np.cumsum([0, *counts]).tolist())


def labelled(labels, counts=None, **more):
    return dataset(counts or len(labels), columns={"label": np.asarray(labels, float)}, **more)


def judged(rule, *datasets, **options):
    return [finding for finding in judge(list(datasets), Options(**options)) if finding.rule == rule]


def brief(findings):
    return [(finding.severity, finding.record) for finding in findings]
