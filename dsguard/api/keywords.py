"""The keyword arguments of the public functions, for type checkers and editors."""

import os
from collections.abc import Iterable
from typing import Literal, TypedDict

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Iterable[PathLike]
# 256, 2e9 or "2_000_000"
type Count = int | float | str | None
# 1_000_000, "512MB" or "2GiB"
type Size = int | float | str | None


class RunKeywords(TypedDict, total=False):
    jobs: Count
    cluster: str | None
    timeout: Count
    progress: bool


class VerifyKeywords(RunKeywords, total=False):
    root: PathLike | None


class DataKeywords(RunKeywords, total=False):
    framework: str | None
    ignore: Iterable[str] | None
    exclude: Iterable[str] | None
    root: PathLike | None
    format: str | None
    arrays: Iterable[str] | None
    labels: str | None
    separate: bool | None
    batch_size: Count
    world_size: Count
    loader_workers: Count
    num_classes: Count
    crop: Count
    max_elems: Count
    max_pixels: Count
    memory: Size
    no_cache: bool | None


class ScanKeywords(DataKeywords, total=False):
    drop_last: bool | None
    expect_count: Count
    device_memory: Size
    quick: bool | None
    fail_on: Literal["error", "warning"] | None


class ShardKeywords(DataKeywords, total=False):
    output: PathLike | None
    max_bytes: Size
    max_records: Count
    shards: Count
    shuffle: bool | None
    stratify: bool | None
    seed: Count
    to: str | None
    resize: tuple[int, int] | str | None
    drop_bad: bool | None
    drop: Iterable[str] | None
    buffer: Size
    dry_run: bool | None
