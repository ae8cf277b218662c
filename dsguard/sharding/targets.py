"""Decide how a split is written: as a copy in its own format, or as a conversion."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from dsguard import text
from dsguard.errors import RefusedError, UsageError, missing_extra
from dsguard.formats import formats
from dsguard.formats.arrays.model import Layout
from dsguard.formats.base import Format, Schema, Target
from dsguard.model.dataset import Dataset
from dsguard.model.options import ShardOptions
from dsguard.model.parts import ArrayInfo, Part
from dsguard.scanning.session import Session
from dsguard.sharding.cargo import Cargo, Resize
from dsguard.sharding.feeds import SAMPLE_RECORDS, Piece
from dsguard.sharding.routes import pieces
from dsguard.sharding.source import Source


def output_format(datasets: list[Dataset], asked: str | None) -> Format:
    natural = {_written_as(part.format).name for dataset in datasets for part in _readable(dataset)}
    if asked is None and len(natural) > 1:
        raise UsageError(
            f"the sources are {text.some(sorted(natural))}; choose the output's format with --to"
        )
    chosen = _written_as(asked or natural.pop())
    if asked not in (None, "folder", chosen.name) or not _has_writer(chosen):
        writable = sorted(name for name, found in formats().items() if _has_writer(found))
        raise UsageError(f"{asked or chosen.name} is only read; give --to one of {', '.join(writable)}")
    return chosen


def _written_as(name: str) -> Format:
    return formats()[formats()[name].copied_as or name]


def _has_writer(found: Format) -> bool:
    return find_spec(found.module("write")) is not None


def _readable(dataset: Dataset) -> list[Part]:
    return [part for part in dataset.parts if part.records]


def require_other_arrays_fit(datasets: list[Dataset], limit: int) -> None:
    """A copy has the arrays that are no records whole in every shard."""
    parts = [part for dataset in datasets for part in dataset.parts]
    # Only a file's first part describes them, whichever splits they go to.
    large: dict[str, list[ArrayInfo]] = {}
    for part in parts:
        large.setdefault(part.path, []).extend(array for array in part.arrays if array.elements > limit)
    for part in (part for part in parts if isinstance(part.layout, Layout)):
        not_whole = part.layout.left_out | {array.name for array in part.layout.arrays}
        for array in (array for array in large[part.path] if array.name not in not_whole):
            raise RefusedError(
                f"{part.path}: {array.name} has {array.elements:,} elements, over --max-elems {limit:,}, and "
                "would be copied whole into every shard. If its rows are records, name it with --arrays; "
                "otherwise raise the limit."
            )


def prepare(source: Source, into: Format, request: ShardOptions, session: Session) -> tuple[Target, Cargo]:
    parts = _readable(source.dataset)
    resize = request.resize and Resize(*request.resize, into.pixels, session.options.max_pixels)
    cargo = Cargo(None, resize, salvage=request.drop_bad)
    task: tuple[str, list[Part] | Piece, Cargo, tuple[str, ...]]
    if cargo.resize is None and all(_written_as(part.format) is into for part in parts):
        task = into.name, parts, cargo, ()
    else:
        sampled = source.kept[:SAMPLE_RECORDS]
        first = next(pieces(source.dataset, sampled, np.arange(len(sampled))))
        task = into.name, first, cargo, next((part.classes for part in parts if part.classes), ())
    ((_, prepared),) = session.pool.insist(_make_target, lambda _: task, [f"preparing {source.dataset.path}"])
    return prepared


def _make_target(task: tuple[str, list[Part] | Piece, Cargo, tuple[str, ...]]) -> tuple[Target, Cargo]:
    name, source, cargo, classes = task
    into = formats()[name]
    try:
        if not isinstance(source, Piece):
            return into.writer.copier(source), cargo
        schema = Schema(source.sample(cargo), classes)
        return into.writer.converter(schema), replace(cargo, schema=schema)
    except ImportError:
        if into.extra is None:
            raise
        raise UsageError(f"writing {name} {missing_extra(into.extra)}") from None
