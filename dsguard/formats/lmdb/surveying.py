"""Describe an LMDB file: a part for its main database, and one for each named database in it."""

import os
from dataclasses import replace

from dsguard import storage, text
from dsguard.formats.lmdb import DATA_FILE, NAME, conventions, counts, keys, meta, salvage, spans, tree
from dsguard.formats.lmdb.conventions import basicsr
from dsguard.formats.lmdb.layout import Convention, Layout, Values
from dsguard.formats.lmdb.meta import Meta, Tree
from dsguard.formats.lmdb.pages import LEAF, SUB_DATABASE, Pages
from dsguard.formats.lmdb.spans import Shelf
from dsguard.formats.lmdb.tree import LOST_BRANCH, Keyspace
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.model.options import Hints
from dsguard.model.parts import Part
from dsguard.model.splits import split_in
from dsguard.storage import File

# Up to this many leaves, or where they are a small part of the file, a survey reads each one's header.
_FEW_LEAVES = 4096
_MOST_NAMED = 256
_SEVERAL_DATABASES = (
    "it has named databases, which shards would separate; copy the one you need into a file of its own"
)


def survey(file: str, hints: Hints) -> list[Part]:
    folder, name = os.path.split(file)
    in_folder = name == DATA_FILE
    lock, meta_info = os.path.join(folder, "lock.mdb"), os.path.join(folder, basicsr.META_INFO)
    depends = (meta_info,) if in_folder else ()
    present = tuple(
        p for p in (lock if in_folder else f"{file}-lock", *depends) if storage.store(p).kind(p) == "file"
    )
    blank = Part(NAME, (folder or ".") if in_folder else file, depends=(file, *depends), companions=present)
    with storage.open_file(file) as opened:
        try:
            metas = meta.read(opened)
        except meta.UnsupportedError as error:
            reason = f"{error}, which dsguard cannot read; convert it with mdb_dump and mdb_load"
            return [replace(blank, findings=(unchecked(reason),), immovable=f"it {reason}")]
        if not metas:
            fault = f"is cut off or damaged within its meta pages ({text.size(opened.size)} in all)"
            return [replace(blank, findings=(corrupt(fault),))]
        return _parts(opened, metas, blank, meta_info if meta_info in present else None)


def _parts(file: File, metas: list[Meta], blank: Part, meta_info: str | None) -> list[Part]:
    current = metas[0]
    # The damaged one of two meta pages may be the later one, whose pages are worth salvaging.
    limits = {"last_page": current.last_page, "transaction": current.transaction} if len(metas) == 2 else {}
    pages = Pages(file, current.geometry._replace(**limits))
    if current.geometry.modern:
        blank = replace(blank, traits={"lmdb-1.0": "is an LMDB 1.0 file"})
    # With one meta page gone, an empty database is the state before the first commit.
    root = (
        current.main._replace(depth=0, root=0)
        if len(metas) == 1 and not current.main.entries
        else current.main
    )
    used = current.last_page + 1 if len(metas) == 2 else pages.whole
    main = _shelf(pages, root, thorough=file.size < current.nbytes, searched=used)
    named = _named(main)
    findings = _file_findings(
        file, metas, beyond=bool(((main.leaves == LOST_BRANCH) | (main.leaves >= pages.whole)).any())
    )
    parts = [
        _part(
            _shelf(pages, inner, thorough=file.size < current.nbytes),
            replace(blank, name=name, split=split_in(name)),
        )
        for name, inner in list(named.items())[:_MOST_NAMED]
    ]
    if len(named) > _MOST_NAMED:
        findings.append(
            unchecked(f"has {len(named):,} named databases; only the first {_MOST_NAMED} were read")
        )
    if not named or main.tree.entries > len(named) or main.damaged:
        parts.insert(0, _part(main, blank, meta_info, len(named)))
    parts[0] = replace(parts[0], findings=(*findings, *parts[0].findings))
    if not named:
        return parts
    largest = max(parts, key=lambda part: sum(span.nbytes for span in part.spans))
    return [
        replace(part, immovable=_SEVERAL_DATABASES, batched=part is largest or part.split is not None)
        for part in parts
    ]


def _file_findings(file: File, metas: list[Meta], *, beyond: bool) -> list[Finding]:
    """`beyond` says that the tree leads to pages which may lie past the end."""
    current, findings = metas[0], []
    if len(metas) == 1:
        findings.append(corrupt("one of its two meta pages is damaged or cut off, so LMDB will not open it"))
    if not current.free.has_valid_flags:
        findings.append(corrupt("has damaged flags in its meta page, so py-lmdb refuses it"))
    # A short file alone proves nothing: pages that were freed before they were written are never written.
    is_short, whole = file.size < current.nbytes, file.size // current.geometry.page_size
    sizes = f"{text.size(file.size)} of {text.size(current.nbytes)}"
    if is_short and beyond:
        findings.append(corrupt(f"is cut off at {sizes}; LMDB's readers fail on it, often with a bus error"))
    elif current.geometry.modern and current.least_pages > whole:
        findings.append(
            corrupt("is cut off or has a damaged meta page: it has too few pages for LMDB to open it")
        )
    elif is_short and whole <= current.free.root != meta.NO_PAGE:
        message = f"is cut off at {sizes} and has lost its list of free pages, which writing to it needs"
        findings.append(Finding("container-corrupt", "warning", message))
    return findings


def _shelf(pages: Pages, root: Tree, *, thorough: bool, searched: int = 0) -> Shelf:
    """`searched` is the number of pages in which to look for the leaves of lost branches."""
    leaves, fences = tree.leaves_of(pages, root)
    if LOST_BRANCH in leaves:
        leaves = salvage.with_orphans(pages, leaves, searched)
        return Shelf(pages, root, leaves, None, pages.counts(leaves, LEAF))
    cheap = len(leaves) <= _FEW_LEAVES or 8 * root.leaf_pages <= root.overflow_pages
    return Shelf(pages, root, leaves, fences, pages.counts(leaves, LEAF) if thorough or cheap else None)


def _named(main: Shelf) -> dict[str, Tree]:
    """The named databases, if the main one is small. Reading a larger one reports any that it meets."""
    if main.counts is None or main.counts.sum() > _FEW_LEAVES or main.tree.flags & meta.DUPLICATE_KEYS:
        return {}
    nodes, _ = main.pages.nodes(main.leaves[main.sound])
    nodes = nodes[(nodes.flags == SUB_DATABASE) & (nodes.sizes == meta.TREE.size)]
    trees = (Tree(*meta.TREE.unpack(value)) for value in main.pages.values(nodes))
    return {keys.shown(bytes(key).rstrip(b"\0")): inner for key, inner in zip(nodes.keys, trees, strict=True)}


def _part(shelf: Shelf, blank: Part, meta_info: str | None = None, named: int = 0) -> Part:
    if shelf.tree.flags & meta.DUPLICATE_KEYS:
        reason = "allows several values under a key, which dsguard does not read"
        return replace(blank, findings=(unchecked(f"the database {reason}"),), immovable=f"it {reason}")
    pages = shelf.pages
    listed = list(basicsr.lines_by_key(meta_info)) if meta_info else []
    keyspace = Keyspace(pages, shelf.leaves[shelf.sound])
    convention = conventions.infer(keyspace, by_name=bool(listed), damaged=shelf.damaged)
    backwards = bool(shelf.tree.flags & (meta.REVERSED_KEYS | meta.INTEGER_KEYS))
    convention = replace(convention, backwards=backwards, beside_named=named > 0)
    described, roll, findings = (
        counts.Described(),
        None,
        _entry_findings(shelf, empty_is_fine=bool(blank.name)),
    )
    if not shelf.tree.has_valid_flags:
        findings.append(corrupt("the database has damaged flags, so py-lmdb refuses it"))
    if convention.metadata or convention.grouped or listed or shelf.damaged:
        if shelf.counts is None:
            shelf = replace(shelf, counts=pages.counts(shelf.leaves, LEAF))
        keyspace = Keyspace(pages, shelf.leaves[shelf.sound])
        roll = counts.call_roll(keyspace, convention, hashed=not convention.grouped)
        described = counts.describe(keyspace, convention, int(roll.records.sum()) - named)
        if not shelf.damaged and not named:
            findings += _key_findings(convention, roll, described, listed)
    layout = Layout(
        pages.file.path,
        pages.geometry,
        convention,
        shelf.entry_bytes,
        shelf.node_bytes,
        described.rebuilt,
        meta_info if listed else None,
    )
    return replace(
        blank,
        spans=tuple(spans.cut(shelf, convention, roll)),
        signature=_signature(convention) if shelf.sound.any() else None,
        inferred=convention.title,
        seekable=not convention.grouped,
        # Loaders that have a count or a list look records up by key, in any order.
        ordered=not (described.counts or described.listed or listed or convention.grouped),
        immovable=_immovable(shelf, roll, described),
        traits=blank.traits | _traits(convention),
        findings=tuple(findings),
        layout=layout,
    )


def _entry_findings(shelf: Shelf, *, empty_is_fine: bool) -> list[Finding]:
    if not len(shelf.leaves):
        message = "the database is empty; its writer may never have committed"
        return [] if empty_is_fine else [Finding("count-mismatch", "error", message)]
    if shelf.counts is None or shelf.damaged or (found := int(shelf.counts.sum())) == shelf.tree.entries:
        return []
    return [corrupt(f"its pages hold {found:,} entries, but its header says {shelf.tree.entries:,}")]


def _key_findings(
    convention: Convention, roll: counts.Roll, described: counts.Described, listed: list[bytes]
) -> list[Finding]:
    findings = list(counts.count_findings(convention, roll, described))
    if not roll.records.any() and not findings:
        findings.append(Finding("count-mismatch", "error", "the database holds metadata, but no records"))
    if described.listed is not None and not convention.grouped:
        findings += counts.list_findings("`__keys__`", described.listed, roll)
    if listed:
        findings += [*counts.list_findings(basicsr.META_INFO, listed, roll), *basicsr.dotted_keys(listed)]
    if roll.strays:
        findings.append(
            unchecked(f"some entries belong to no record and were not read: {text.some(roll.strays)}")
        )
    unread = [
        *described.obscure,
        *(key for key, value in described.rebuilt.items() if isinstance(value, bytes)),
    ]
    if unread:
        names = text.some(list(map(keys.shown, unread)))
        findings.append(
            Finding(
                "count-mismatch", "note", f"taken for metadata, and not compared with the records: {names}"
            )
        )
    return findings


def _immovable(shelf: Shelf, roll: counts.Roll | None, described: counts.Described) -> str | None:
    if shelf.tree.flags & (meta.REVERSED_KEYS | meta.INTEGER_KEYS):
        return "its keys are integers or sorted backwards; copy it into a database with plain keys first"
    if names := [*map(keys.shown, described.obscure), *(roll.strays if roll else ())]:
        return (
            f"it has entries that are no records, and that shards could not keep true ({text.some(names)}); "
            "copy it without them first"
        )
    return None


def _signature(convention: Convention) -> str:
    required = [family.column for family in convention.families if family.required and convention.grouped]
    return " ".join([convention.values.name, *required])


def _traits(convention: Convention) -> dict[str, str]:
    if convention.values is not Values.DATUMS:
        return {"not-datums": f"holds {convention.title}, not Caffe Datums"}
    if convention.metadata:
        names = text.some(list(map(keys.shown, convention.metadata)))
        return {"not-datums": f"has entries that are no Datums: {names}"}
    return {}
