"""The public functions. Each loads what it needs when called, so that `import dsguard` costs little."""

# Otherwise `inspect.signature` fails on the result types, which are imported only for type checkers.
from __future__ import annotations

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Unpack, cast

from dsguard.api import values
from dsguard.api.keywords import PathLike, Paths, ScanKeywords, ShardKeywords, VerifyKeywords
from dsguard.api.settings import scan_options, shard_options
from dsguard.errors import DsguardError, UsageError

if TYPE_CHECKING:
    from dsguard.model.report import Report
    from dsguard.sharding.result import ShardResult
    from dsguard.sharding.trace import Origin


class DatasetError(DsguardError):
    """A check found faults, or could not finish. `report` has all that it found."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
        self.exit_code = report.exit_code

    def __str__(self) -> str:
        from dsguard.report.terminal import as_text

        return as_text(self.report)

    def __repr__(self) -> str:
        """Task runners log this. The default would spell out every finding."""
        from dsguard.report.groups import verdict

        return f"DatasetError({': '.join(verdict(self.report))!r})"


def scan(paths: Paths, **options: Unpack[ScanKeywords]) -> Report:
    """Check every dataset under a path, or under several. Faults in the data are reported, not raised.

    Options are named as on the command line, with `framework` for `--for`.
    """
    from dsguard import scanning

    return scanning.scan(_strings(paths), scan_options(options))


def check(paths: Paths, **options: Unpack[ScanKeywords]) -> Report:
    """Scan, and raise DatasetError unless everything was checked and nothing reached `fail_on`."""
    report = scan(paths, **options)
    if not report.ok:
        raise DatasetError(report)
    return report


def guard[**Parameters, Returned](
    argument: str, **options: Unpack[ScanKeywords]
) -> Callable[[Callable[Parameters, Returned]], Callable[Parameters, Returned]]:
    """Decorate a function so that its argument of this name is checked before each call."""

    def decorate(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        # Its annotations may name what is only imported for a type checker, or is not yet defined.
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        if argument not in signature.parameters:
            raise UsageError(
                f"guard: {getattr(function, '__name__', function)} has no argument named {argument!r}"
            )
        scan_options(options)

        def checked(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
            bound = signature.bind(*args, **kwargs)
            paths = bound.arguments.get(argument, signature.parameters[argument].default)
            if isinstance(paths, Iterator):
                # Checking would use it up, and the function would get no paths.
                paths = list(paths)
                bound.arguments[argument] = iter(paths)
                args, kwargs = bound.args, bound.kwargs
            check(() if paths is inspect.Parameter.empty else paths, **options)
            return args, kwargs

        @functools.wraps(function)
        def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
            args, kwargs = checked(args, kwargs)
            return function(*args, **kwargs)

        @functools.wraps(function)
        async def guarded_coroutine(*args: Any, **kwargs: Any) -> Any:
            import asyncio

            args, kwargs = await asyncio.to_thread(checked, args, kwargs)
            return await cast(Any, function)(*args, **kwargs)

        return cast(Any, guarded_coroutine) if inspect.iscoroutinefunction(function) else guarded

    return decorate


def shard(sources: Paths, **options: Unpack[ShardKeywords]) -> ShardResult:
    """Rewrite datasets as shards, and prove that they hold the source's records before publishing them.

    Options are named as on the command line, with `output` for `-o`. Raises RefusedError where the data
    does not allow it, and UnfinishedError where the work stopped; the same call then resumes it.
    """
    from dsguard import sharding

    return sharding.shard(_strings(sources), *shard_options(options))


def verify(folder: PathLike, against: Paths | None = None, **options: Unpack[VerifyKeywords]) -> Report:
    """Check shards against their manifest and, given their source, against each of its records."""
    from dsguard import sharding

    shards, chosen = _string(folder), scan_options(options)
    sources = [] if against is None else _strings(against)
    if against is not None and not sources:
        raise UsageError("`against` names no source; leave it out to check only the manifest")
    return sharding.verify(shards, sources, chosen)


def trace(shard: PathLike, record: int | str) -> Origin:
    """Where a shard's record came from. Its position counts from 0 within that shard."""
    from dsguard.sharding.trace import origin_of

    try:
        position = values.whole(0)(record)
    except ValueError as error:
        raise UsageError(f"record {record!r}: {error}") from None
    return origin_of(_string(shard), position)


def _string(path: PathLike) -> str:
    try:
        return values.string(path)
    except ValueError:
        raise UsageError(f"expected one path, not {path!r}") from None


def _strings(paths: Paths) -> list[str]:
    try:
        return list(values.several(values.string)(paths))
    except ValueError:
        raise UsageError(f"expected a path or a list of paths, not {paths!r}") from None
