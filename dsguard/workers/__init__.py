"""A parallel map that outlives crashed and hung workers, on this machine or on a Dask cluster."""

from dsguard.workers.base import Lost, Pool
from dsguard.workers.local import LocalPool

__all__ = ["LocalPool", "Lost", "Pool", "open_pool"]


def open_pool(jobs: int | None, cluster: str | None, timeout: float) -> Pool:
    if cluster is None:
        return LocalPool(jobs, timeout)
    from dsguard.workers.cluster import ClusterPool

    return ClusterPool(cluster, jobs, timeout)
