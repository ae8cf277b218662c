"""Sort the files under one folder, or those named one by one, into what they are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dsguard import manifest, sniff, storage
from dsguard.errors import DsguardError, RefusedError
from dsguard.formats import formats
from dsguard.inspection.probe import promised_format
from dsguard.manifest import Manifest
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import Part
from dsguard.scanning.paths import UNFINISHED, lineage, visible
from dsguard.scanning.session import Session
from dsguard.scanning.survey import Surveyed, survey


@dataclass
class Tree:
    # "" for files that were named one by one.
    top: str
    surveyed: dict[str, Surveyed] = field(default_factory=dict)
    # These five are relative to `top`.
    images: list[str] = field(default_factory=list)
    # All files without an image's name, and those of them that are of no dataset format.
    non_images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    # The files inside shards that are folders.
    in_shards: list[str] = field(default_factory=list)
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

    def claim(inner: str, loaded: Manifest) -> None:
        folder = os.path.join(tree.top, inner).rstrip("/")
        tree.manifests[folder] = loaded
        own = [*loaded.checksums, *manifest.source_lists(folder, loaded.splits)]
        claimed.update(os.path.join(inner, path) for path in own)

    for name in [name for name in files if name.endswith(manifest.NAME)]:
        inner, base = os.path.split(name)
        if base != manifest.NAME:
            continue
        claimed.add(name)
        try:
            claim(inner, manifest.load(os.path.join(tree.top, inner).rstrip("/")))
        except RefusedError as error:
            tree.findings.append(_about(tree.top, name, corrupt(str(error))))
    if not claimed and manifest.SOURCE_LIST in files and (inherited := _from_manifest_above(tree.top)):
        claim("", inherited)
    if not claimed:
        return files
    inside = {folder for folder in tree.folders if not claimed.isdisjoint(lineage(folder))}
    tree.folders = [folder for folder in tree.folders if folder not in inside]
    tree.in_shards = [name for name in files if os.path.dirname(name) in inside]
    return [name for name in files if name not in claimed and os.path.dirname(name) not in inside]


def _from_manifest_above(folder: str) -> Manifest | None:
    """One split of a folder of shards as a manifest of its own, with its checksums and classes."""
    parent, name = os.path.split(storage.absolute(folder))
    prefix = f"{name}/"
    if parent.endswith(":"):
        # A bucket has nothing above it.
        return None
    try:
        whole = manifest.load(parent)
    except DsguardError:
        return None

    def within(checksums: dict[str, str]) -> dict[str, str]:
        return {
            path.removeprefix(prefix): sum_ for path, sum_ in checksums.items() if path.startswith(prefix)
        }

    shards = [
        replace(
            shard,
            path=shard.path.removeprefix(prefix),
            entry=shard.entry.removeprefix(prefix),
            checksums=within(shard.checksums),
        )
        for shard in whole.shards
        if shard.path.startswith(prefix)
    ]
    return replace(whole, shards=shards, listings=within(whole.listings)) if shards else None


def _sorted_out(tree: Tree, names: Sequence[str], hints: Hints, session: Session) -> Tree:
    doubtful = tuple(suffix for found in formats().values() for suffix in found.maybe_suffixes)
    for name in names:
        (tree.images if name.lower().endswith(sniff.IMAGE_SUFFIXES) else tree.non_images).append(name)
    paths = {os.path.join(tree.top, name): name for name in sorted(tree.non_images)}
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
