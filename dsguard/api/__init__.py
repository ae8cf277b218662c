"""The public functions. Each loads what it needs when called, so that `import dsguard` costs little."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack, cast

from dsguard.api import values
from dsguard.api.keywords import PathLike, Paths, RunKeywords, ScanKeywords, ShardKeywords
from dsguard.api.settings import scan_options, shard_options
from dsguard.errors import DsguardError, UsageError

if TYPE_CHECKING:
    from dsguard.model.report import Report
    from dsguard.sharding.result import ShardResult
    from dsguard.sharding.trace import Origin

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class DatasetError(DsguardError):
    """A check found faults, or could not finish. `report` has all that it found."""

    def __init__(self, report: "Report") -> None:
        super().__init__(report)
        self.report = report
        self.exit_code = report.exit_code

    def __str__(self) -> str:
        from dsguard.report.terminal import as_text

        return as_text(self.report)


def scan(paths: Paths, **options: Unpack[ScanKeywords]) -> "Report":
    """Check every dataset under a path, or under several. Faults in the data are reported, not raised.

    Options are named as on the command line, with `framework` for `--for`.
    """
    from dsguard import scanning

    return scanning.scan(_strings(paths), scan_options(options))


def check(paths: Paths, **options: Unpack[ScanKeywords]) -> "Report":
    """Scan, and raise DatasetError unless everything was checked and nothing reached `fail_on`."""
    report = scan(paths, **options)
    if not report.ok:
        raise DatasetError(report)
    return report


def guard(
    argument: str, **options: Unpack[ScanKeywords]
) -> Callable[[Callable[Parameters, Returned]], Callable[Parameters, Returned]]:
    """Decorate a function so that its argument of this name is checked before each call."""

    def decorate(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        signature = inspect.signature(function)
        if argument not in signature.parameters:
            raise UsageError(f"guard: {function.__name__} has no argument named {argument!r}")
        scan_options(options)

        def check_argument(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            check(bound.arguments[argument], **options)

        @functools.wraps(function)
        def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
            check_argument(args, kwargs)
            return function(*args, **kwargs)

        @functools.wraps(function)
        async def guarded_coroutine(*args: Any, **kwargs: Any) -> Any:
            import asyncio

            await asyncio.to_thread(check_argument, args, kwargs)
            return await cast(Any, function)(*args, **kwargs)

        return cast(Any, guarded_coroutine) if inspect.iscoroutinefunction(function) else guarded

    return decorate


def shard(sources: Paths, **options: Unpack[ShardKeywords]) -> "ShardResult":
    """Rewrite datasets as shards, and prove that they hold the source's records before publishing them.

    Options are named as on the command line, with `output` for `-o`. Raises RefusedError where the data
    does not allow it, and UnfinishedError where the work stopped; the same call then resumes it.
    """
    from dsguard import sharding

    return sharding.shard(_strings(sources), *shard_options(options))


def verify(folder: PathLike, against: Paths | None = None, **options: Unpack[RunKeywords]) -> "Report":
    """Check shards against their manifest and, given their source, against each of its records."""
    from dsguard import sharding

    return sharding.verify(_strings(folder)[0], _strings(against or []), scan_options(options))


def trace(shard: PathLike, record: int) -> "Origin":
    """Where a shard's record came from. Its position counts from 0 within that shard."""
    from dsguard.sharding.trace import origin_of

    return origin_of(_strings(shard)[0], record)


def _strings(paths: Paths) -> list[str]:
    try:
        return list(values.several(values.word)(paths))
    except ValueError:
        raise UsageError(f"expected a path or a list of paths, not {paths!r}") from None
