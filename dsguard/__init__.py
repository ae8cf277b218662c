"""Find the faults in a training dataset before the run, and reshard it with proof that nothing was lost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dsguard.errors import DsguardError, RefusedError, UnfinishedError, UsageError
from dsguard.version import __version__

if TYPE_CHECKING:
    from dsguard.api import DatasetError, check, guard, scan, shard, trace, verify
    from dsguard.model.dataset import Dataset
    from dsguard.model.finding import Finding
    from dsguard.model.report import Report
    from dsguard.sharding.result import ShardResult

__all__ = [
    "Dataset", "DatasetError", "DsguardError", "Finding", "RefusedError", "Report", "ShardResult",
    "UnfinishedError", "UsageError", "__version__", "check", "guard", "scan", "shard", "trace", "verify",
]  # fmt: skip

_HOMES = {
    "Dataset": "model.dataset",
    "Finding": "model.finding",
    "Report": "model.report",
    "ShardResult": "sharding.result",
}


def __getattr__(name: str) -> Any:
    # Every worker process imports this package, and needs none of these.
    if name not in __all__:
        raise AttributeError(f"module 'dsguard' has no attribute {name!r}")
    return getattr(import_module(f"dsguard.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
