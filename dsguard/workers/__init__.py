"""A parallel map that outlives crashed and hung workers, on this machine or on a Dask cluster."""

from dsguard.workers.base import Lost, Pool

__all__ = ["Lost", "Pool", "open_pool"]


def open_pool(jobs: int | None, cluster: str | None, timeout: float) -> Pool:
    # Imported here, because every worker loads this package and needs neither pool.
    if cluster is None:
        from dsguard.workers.local import LocalPool

        return LocalPool(jobs, timeout)
    from dsguard.workers.cluster import ClusterPool

    return ClusterPool(cluster, jobs, timeout)
