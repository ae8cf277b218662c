"""Where HDF5 finds the files that a file names. For one that is nowhere, the first likely place."""

import os
from pathlib import PurePosixPath

from dsguard import storage

# The environment variables in which HDF5 takes more folders to search.
LINK_PREFIX, VIRTUAL_PREFIX, RAW_PREFIX = "HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"


def linked_file(name: str, holder: str, variable: str = LINK_PREFIX) -> str:
    """The file of an external link or a virtual source, in the order of H5F_prefix_open_file."""
    folder = os.path.dirname(holder)
    short = os.path.basename(name) if os.path.isabs(name) else name
    if storage.is_url(holder):
        return _joined(folder, short)
    prefixes = filter(None, os.environ.get(variable, "").split(":"))
    if variable == VIRTUAL_PREFIX:
        prefixes = filter(None, [*prefixes, _expanded(variable, folder)])
    folders = [*prefixes, folder, "", os.path.dirname(os.path.realpath(holder))]
    places = [name] * os.path.isabs(name) + [_joined(within, short) for within in folders]
    return next(filter(_is_file, places), _joined(folder, name))


def raw_file(name: str, holder: str) -> str:
    """Without a prefix HDF5 looks only in the working folder, which for a loader is usually the holder's."""
    folder = os.path.dirname(holder)
    if storage.is_url(holder):
        return _joined(folder, name)
    if prefix := _expanded(RAW_PREFIX, folder):
        return _joined(prefix, name)
    return next(filter(_is_file, [_joined(folder, name), name]), _joined(folder, name))


def _expanded(variable: str, folder: str) -> str:
    return os.environ.get(variable, "").replace("${ORIGIN}", folder or ".")


def _joined(folder: str, name: str) -> str:
    if storage.is_url(folder):
        scheme, _, path = folder.partition("://")
        return f"{scheme}://{os.path.normpath(f'{path}/{name}')}"
    path = str(PurePosixPath(folder, name))
    # After a link to a folder, `..` does not lead back.
    tidy = os.path.normpath(path)
    return tidy if tidy == path or os.path.realpath(tidy) == os.path.realpath(path) else path


def _is_file(path: str) -> bool:
    return storage.store(path).kind(path) == "file"
