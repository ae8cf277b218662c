"""Decide how a split is written: as a copy in its own format, or as a conversion."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from dsguard import text
from dsguard.errors import UsageError, missing_extra
from dsguard.formats import formats
from dsguard.formats.base import Format, Schema, Target
from dsguard.model.dataset import Dataset
from dsguard.model.options import ShardOptions
from dsguard.model.parts import Part
from dsguard.sharding.cargo import Cargo, Resize
from dsguard.sharding.feeds import SAMPLE_RECORDS, Piece
from dsguard.sharding.routes import pieces
from dsguard.sharding.source import Source
from dsguard.workers import Pool


def output_format(datasets: list[Dataset], asked: str | None) -> Format:
    natural = {_written_as(part.format).name for dataset in datasets for part in _readable(dataset)}
    if asked is None and len(natural) > 1:
        raise UsageError(
            f"the sources are {text.some(sorted(natural))}; choose the output's format with --to"
        )
    chosen = _written_as(asked or natural.pop())
    if asked is not None and ((chosen.name != asked and asked != "folder") or not _has_writer(chosen)):
        writable = sorted(name for name, found in formats().items() if _has_writer(found))
        raise UsageError(f"--to {asked}: that format is only read; choose from {', '.join(writable)}")
    return chosen


def _written_as(name: str) -> Format:
    return formats()[formats()[name].copied_as or name]


def _has_writer(found: Format) -> bool:
    return find_spec(f"{type(found).__module__}.write") is not None


def _readable(dataset: Dataset) -> list[Part]:
    return [part for part in dataset.parts if part.records]


def prepare(source: Source, into: Format, request: ShardOptions, pool: Pool) -> tuple[Target, Cargo]:
    parts = _readable(source.dataset)
    cargo = Cargo(None, request.resize and Resize(*request.resize, into.pixels), salvage=request.drop_bad)
    task: tuple[str, list[Part] | Piece, Cargo, tuple[str, ...]]
    if cargo.resize is None and all(_written_as(part.format) is into for part in parts):
        task = into.name, parts, cargo, ()
    else:
        sampled = source.kept[:SAMPLE_RECORDS]
        first = next(pieces(source.dataset, sampled, np.arange(len(sampled))))
        task = into.name, first, cargo, next((part.classes for part in parts if part.classes), ())
    ((_, prepared),) = pool.insist(_make_target, lambda _: task, [f"preparing {source.dataset.path}"])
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
