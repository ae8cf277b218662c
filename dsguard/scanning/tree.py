"""Sort the files under one folder, or those named one by one, into what they are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from dsguard import manifest, sniff, storage
from dsguard.errors import RefusedError
from dsguard.formats import formats
from dsguard.inspection.probe import promised_format
from dsguard.manifest import Manifest
from dsguard.model.finding import Finding, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import Part
from dsguard.scanning.paths import UNFINISHED, visible
from dsguard.scanning.session import Session
from dsguard.scanning.survey import Surveyed, survey


@dataclass
class Tree:
    # "" for files that were named one by one.
    top: str
    surveyed: dict[str, Surveyed] = field(default_factory=dict)
    # These three are relative to `top`.
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    manifests: dict[str, Manifest] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def parts(self) -> list[Part]:
        return [part for surveyed in self.surveyed.values() for part in surveyed.probed.parts]


def from_files(files: Sequence[str], session: Session) -> Tree:
    return _sorted_out(Tree(""), files, session.options.hints, session)


def from_folder(top: str, session: Session) -> Tree:
    session.cache.stay_out_of(top)
    everything = storage.store(top).walk(top)
    listing = visible(everything, session.options.exclude)
    tree = Tree(top, folders=listing.folders)
    for folder, reason in listing.failures.items():
        tree.findings.append(_about(top, folder, unchecked(f"could not be listed: {reason}")))
    for folder in ["", *everything.folders]:
        if os.path.join(top, folder).rstrip("/").endswith(UNFINISHED):
            message = "is the unfinished output of `dsguard shard`; run that command again, or delete this"
            tree.findings.append(_about(top, folder, unchecked(message)))
    files = _without_shards(tree, listing.files)
    for name in listing.specials:
        # A pipe that a loader would open needs a finding, and any other is just a stray.
        (files if sniff.encoding_named(name) or promised_format(name) else tree.others).append(name)
    # --format picks among a folder's datasets. It does not force that format on every file.
    return _sorted_out(tree, files, replace(session.options.hints, format=None), session)


def _about(top: str, name: str, finding: Finding) -> Finding:
    return replace(finding, file=os.path.join(top, name).rstrip("/"))


def _without_shards(tree: Tree, files: list[str]) -> list[str]:
    """Load the manifests, and set aside the files that they account for."""
    claimed: set[str] = set()
    for name in [name for name in files if name.endswith(manifest.NAME)]:
        inner, base = os.path.split(name)
        if base != manifest.NAME:
            continue
        claimed.add(name)
        folder = os.path.join(tree.top, inner).rstrip("/")
        try:
            loaded = tree.manifests[folder] = manifest.load(folder)
        except RefusedError as error:
            tree.findings.append(_about(tree.top, name, Finding("container-corrupt", "error", str(error))))
            continue
        own = [*loaded.checksums, *manifest.source_lists(folder, loaded.splits)]
        claimed.update(os.path.join(inner, path) for path in own)
    if not claimed:
        return files
    inside = {folder for folder in tree.folders if not claimed.isdisjoint(_lineage(folder))}
    tree.folders = [folder for folder in tree.folders if folder not in inside]
    return [name for name in files if name not in claimed and os.path.dirname(name) not in inside]


def _lineage(path: str) -> Iterable[str]:
    while path:
        yield path
        path = os.path.dirname(path)


def _sorted_out(tree: Tree, names: Sequence[str], hints: Hints, session: Session) -> Tree:
    doubtful = tuple(suffix for found in formats().values() for suffix in found.maybe_suffixes)
    rest: list[str] = []
    for name in names:
        (tree.images if name.lower().endswith(sniff.IMAGE_SUFFIXES) else rest).append(name)
    paths = {os.path.join(tree.top, name): name for name in sorted(rest)}
    # A file that may be a list goes second, since a container may claim it as a side file.
    for second in False, True:
        claimed = _companions(tree)
        files = [path for path in paths if path.lower().endswith(doubtful) == second and path not in claimed]
        tree.surveyed |= survey(files, hints, session)
    claimed = _companions(tree)
    for path, surveyed in list(tree.surveyed.items()):
        probed = surveyed.probed
        if path in claimed or not probed.parts:
            del tree.surveyed[path]
        if path in claimed or probed.parts:
            continue
        if probed.fault:
            tree.findings.append(replace(probed.fault, file=path))
        else:
            (tree.images if probed.is_image else tree.others).append(paths[path])
    return tree


def _companions(tree: Tree) -> set[str]:
    return {companion for part in tree.parts for companion in part.companions}
