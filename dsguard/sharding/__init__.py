"""One engine that shards, shuffles and converts every format, and proves the result.

source -> plan -> routes -> (buckets) -> write -> read back -> publish. A format only reads and writes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dsguard.model.options import Options, ShardOptions
from dsguard.scanning.session import Session

if TYPE_CHECKING:
    from dsguard.model.report import Report
    from dsguard.sharding.result import ShardResult


def shard(sources: Sequence[str], options: Options, request: ShardOptions) -> ShardResult:
    with Session(options) as session:
        session.pool.require_shared(sources, None if request.dry_run else request.output)
        from dsguard.sharding.engine import run_shard

        return run_shard(sources, request, session)


def verify(folder: str, against: Sequence[str], options: Options) -> Report:
    # No setting may hide a finding here, and nothing is taken on trust from the cache.
    with Session(replace(options, no_cache=True, ignore=(), quick=False, fail_on="error")) as session:
        session.pool.require_shared([folder, *against])
        from dsguard.sharding.verification import run_verify

        return run_verify(folder, against, session)
