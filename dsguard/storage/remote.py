"""Object storage, and whatever else fsspec reaches. Retries and paging are the client library's."""

import inspect
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from http import HTTPStatus
from typing import Any

import fsspec
import numpy as np

from dsguard import pulse
from dsguard.errors import DsguardError, MissingFileError, StorageError, UsageError, missing_extra
from dsguard.model.columns import Blobs
from dsguard.storage.base import File, Kind, Listing, Loaded, Stamp, Store, failing_as_storage

REQUESTS_IN_FLIGHT = 16
REQUEST_BYTES = 8 << 20
# A request costs as much as this many bytes, so a smaller gap between two ranges is read too.
GAP_BYTES = 256 << 10
# For this many files in one folder, one listing is cheaper than a request each.
LIST_FROM = 16
VERSION_KEYS = ("ETag", "etag", "VersionId", "generation")
NEVER = 2**63 - 1


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(REQUESTS_IN_FLIGHT)


def _concurrently[Item, Result](request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(_threads(os.getpid()).map(request, items))


@contextmanager
def _failing(path: str) -> Iterator[None]:
    """Client libraries raise types of their own, whose text may hold credentials, so none is chained."""
    try:
        yield
    except DsguardError:
        raise
    except Exception as error:
        raise _explained(path, error) from None


def _explained(path: str, error: BaseException) -> StorageError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        # Over HTTP, fsspec calls every failure "not found", a lost connection and a 503 included.
        cause = error.__cause__ if path.startswith("http") else None
        if "bucket does not exist" in str(error):
            return MissingFileError(f"{path}: no such bucket")
        if cause is None or getattr(cause, "status", None) in (404, 410):
            return MissingFileError(f"{path}: no such file")
        error = cause
    if (
        getattr(error, "status", None) == HTTPStatus.PRECONDITION_FAILED
        or type(error).__name__ == "FileExpired"
    ):
        return StorageError(f"{path}: changed while it was read; try again when it is at rest")
    reason = str(getattr(error, "strerror", None) or error) or type(error).__name__
    if isinstance(error, PermissionError) or "credentials" in reason:
        reason = f"{reason.rstrip('.')}; check the credentials and what they may access"
    return StorageError(f"{path}: {_without_secrets(reason)}")


def _without_secrets(words: str) -> str:
    """Errors quote the endpoint, signed links that a server redirected to, and malformed keys."""
    for name, value in os.environ.items():
        if re.search("SECRET|TOKEN|PASSWORD|_KEY", name) and len(value.strip()) >= 8:
            words = words.replace(value.strip(), "...")
    return re.sub(r"""(?<=://)[^/\s]*@|\?[^\s'"]*=[^\s'"]*""", "", words)


def _is_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def _if_match(system: Any, details: dict[str, Any]) -> dict[str, Any]:
    """The options of an HTTP request for just the version that `details` describe."""
    # A weak tag (W/"...") never matches, and a compressed answer would have another tag.
    if not details.get("ETag", "").startswith('"'):
        return {}
    wanted = {"If-Match": details["ETag"], "Accept-Encoding": "identity"}
    return {"headers": system.kwargs.get("headers", {}) | wanted}


class RemoteFile(File):
    """Over S3 and HTTP, each request names the version that was opened, so no read mixes two versions."""

    def __init__(self, system: Callable[[str], Any], path: str) -> None:
        self._system = system
        self.path = path
        with _failing(path):
            # `cat_file` of s3fs takes no condition, but its file objects send one.
            self._object = system(path).open(path, cache_type="none") if _is_s3(path) else None
            details = system(path).info(path) if self._object is None else self._object.details
            self._condition = _if_match(system(path), details) if path.startswith("http") else {}
        if details.get("size") is None:
            raise StorageError(f"{path}: the server does not give its size; download it first")
        self.size = int(details["size"])

    def _fetch(self, start: int, stop: int) -> bytes:
        with _failing(self.path):
            if self._object is None:
                data = self._system(self.path).cat_file(self.path, start=start, end=stop, **self._condition)
            else:
                # Unlike `read`, this has no position, so threads can share it.
                data = self._object._fetch_range(start, stop)
        if len(data) != stop - start:
            raise StorageError(f"{self.path}: asked for {stop - start:,} bytes and got {len(data):,}")
        pulse.beat()
        return bytes(data)

    def _read_into(self, offset: int, target: memoryview) -> None:
        def fill(start: int) -> None:
            piece = target[start : start + REQUEST_BYTES]
            piece[:] = self._fetch(offset + start, offset + start + len(piece))

        _concurrently(fill, range(0, len(target), REQUEST_BYTES))

    def _read_many(self, offsets: list[int], targets: Blobs) -> None:
        groups: list[list[tuple[int, memoryview]]] = []
        end = 0
        for offset, target in zip(offsets, targets, strict=True):
            if not groups or offset - end > GAP_BYTES or offset - groups[-1][0][0] > REQUEST_BYTES:
                groups.append([])
            groups[-1].append((offset, target))
            end = offset + len(target)

        def fill(group: list[tuple[int, memoryview]]) -> None:
            start = group[0][0]
            data = memoryview(self._fetch(start, max(offset + len(target) for offset, target in group)))
            for offset, target in group:
                target[:] = data[offset - start : offset - start + len(target)]

        _concurrently(fill, groups)

    def close(self) -> None:
        pass


class RemoteStore(Store):
    def __init__(self, protocol: str) -> None:
        try:
            self._class = fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            reason = missing_extra("s3") if _is_s3(f"{protocol}://") else f"cannot be read: {error}"
            raise UsageError(f"{protocol}:// {reason}") from None
        self._shared: dict[tuple[int, str], Any] = {}
        # s3fs would spend a second request on each whole file, to see whether to fetch it in pieces.
        fetch = getattr(self._class, "_cat_file", self._class.cat_file)
        self._whole = (
            {"max_concurrency": 1} if "max_concurrency" in inspect.signature(fetch).parameters else {}
        )

    def _system(self, path: str) -> Any:
        """The client for a URL's host. None survives a fork, and only async ones serve several threads."""
        host = "/".join(path.split("/")[:3])
        system = self._shared.get((os.getpid(), host))
        if system is None:
            # A remembered listing would hide a change, and with it a changed ETag.
            system = self._class(**self._class._get_kwargs_from_urls(host), use_listings_cache=False)
            if system.async_impl:
                self._shared[os.getpid(), host] = system
        return system

    def open(self, path: str) -> File:
        return RemoteFile(self._system, path)

    def read_files(self, paths: Sequence[str], head: int | None = None) -> Iterator[Loaded]:
        def load(path: str) -> tuple[bytes | None, int, StorageError | None]:
            try:
                with _failing(path):
                    size = self._system(path).size(path) if head else 0
                    cut = {"start": 0, "end": head} if head and size > head else self._whole
                    data = self._system(path).cat_file(path, **cut)
            except StorageError as error:
                return None, 0, error
            pulse.beat()
            return data, size or len(data), None

        lot = 4 * REQUESTS_IN_FLIGHT
        for first in range(0, len(paths), lot):
            values, sizes, errors = zip(*_concurrently(load, paths[first : first + lot]), strict=True)
            yield Loaded(Blobs.of(values), np.array(sizes), {i: e for i, e in enumerate(errors) if e})

    def kind(self, path: str) -> Kind | None:
        with suppress(MissingFileError), _failing(path):
            return "folder" if self._system(path).info(path)["type"] == "directory" else "file"
        return None

    def stamps(self, paths: Sequence[str]) -> list[Stamp | None]:
        by_folder = defaultdict(list)
        for path in paths:
            by_folder[os.path.dirname(path)].append(path)
        details: dict[str, Any] = {}
        for folder, members in by_folder.items():
            if len(members) >= LIST_FROM:
                with suppress(StorageError), _failing(folder):
                    for entry in self._system(folder).ls(folder, detail=True):
                        details[f"{folder}/{os.path.basename(entry['name'])}"] = entry
                pulse.beat()
        unlisted = [path for path in paths if path not in details]
        details |= zip(unlisted, _concurrently(self._detail, unlisted), strict=True)
        return [_stamp(details[path]) for path in paths]

    def _detail(self, path: str) -> dict[str, Any]:
        with suppress(StorageError), _failing(path):
            return dict(self._system(path).info(path))
        return {}

    def walk(self, folder: str) -> Listing:
        with _failing(folder):
            names = self._system(folder).find(folder)
        skipped = len(self._system(folder)._strip_protocol(folder).rstrip("/")) + 1
        # Consoles make an empty object whose name ends in a slash to stand for a folder.
        relative = [name[skipped:] for name in names if name[skipped:]]
        folders = {name[:cut] for name in relative for cut, letter in enumerate(name) if letter == "/"}
        return Listing([name for name in relative if not name.endswith("/")], sorted(folders))

    def subfolders(self, folder: str) -> list[str]:
        with _failing(folder):
            entries = self._system(folder).ls(folder, detail=True)
        return sorted(os.path.basename(e["name"].rstrip("/")) for e in entries if e["type"] == "directory")

    def absolute(self, path: str) -> str:
        return path

    def write(self, path: str, data: bytes) -> None:
        with _failing(path):
            self._make_folder_for(path)
            self._system(path).pipe_file(path, data)

    def create(self, path: str, data: bytes) -> bool:
        with _failing(path), suppress(FileExistsError):
            self._make_folder_for(path)
            try:
                self._system(path).pipe_file(path, data, mode="create")
                return True
            except OSError:
                # Servers word a failed condition in several ways, and s3fs knows only Amazon's.
                if self.kind(path) is None:
                    raise
        return False

    def _make_folder_for(self, path: str) -> None:
        # An object store has no folders, and asking s3fs for one would create the bucket.
        if not self._system(path).async_impl:
            self._system(path).makedirs(os.path.dirname(path), exist_ok=True)

    @contextmanager
    def staging(self, folder: str, scratch: str) -> Iterator[str]:
        def upload(file: str) -> None:
            path = f"{folder}/{os.path.relpath(file, stage)}"
            with _failing(path):
                self._make_folder_for(path)
                self._system(path).put_file(file, path, callback=fsspec.Callback(hooks={"alive": _beat}))
            pulse.beat()

        local = tempfile.gettempdir() if "://" in scratch else scratch
        with failing_as_storage(local):
            os.makedirs(local, mode=0o700, exist_ok=True)
        with failing_as_storage(local), tempfile.TemporaryDirectory(prefix="dsguard-", dir=local) as stage:
            yield stage
            files = [os.path.join(inner, name) for inner, _, names in os.walk(stage) for name in names]
            _concurrently(upload, files)

    def remove(self, path: str) -> None:
        with suppress(MissingFileError), _failing(path):
            # One by one, because `rm` takes brackets and stars in a name for a pattern.
            _concurrently(lambda name: self._system(path).rm_file(name), self._system(path).find(path))
            if not self._system(path).async_impl and self._system(path).isdir(path):
                self._system(path).rm(path, recursive=True)


def _beat(*progress: object) -> None:
    pulse.beat()


def _stamp(detail: dict[str, Any]) -> Stamp | None:
    if detail.get("size") is None:
        return None
    if version := next((detail[key] for key in VERSION_KEYS if detail.get(key)), None):
        return Stamp(int(detail["size"]), str(version))
    # A copy can keep a file's time, so a time alone is never enough for the cache.
    return Stamp(int(detail["size"]), str(detail["mtime"]), NEVER) if detail.get("mtime") else None
