"""What the name of a file or folder among images says about it."""

import os
import re
from collections.abc import Sequence

from dsguard.model.splits import is_split_name, split_in

# A longer name describes a dataset, and not a part of its samples.
MAX_ROLE_WORDS = 4

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

_LITTER = {
    ".ds_store": "a macOS Finder file",
    "icon\r": "a macOS Finder file",
    "thumbs.db": "a Windows thumbnail cache",
    "ehthumbs.db": "a Windows thumbnail cache",
    "desktop.ini": "a Windows Explorer file",
    ".directory": "a KDE folder setting",
}
_TOOL_LITTER = {".ipynb_checkpoints", "__macosx", ".appledouble", "__pycache__", "@eadir", ".thumbnails"}
_SYSTEM_FOLDERS = {"$recycle.bin", "lost+found"}


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_DOCUMENTS = _set(
    "readme license licence licenses copying copyright notice citation authors attribution credits changelog "
    "terms gitignore gitattributes gitkeep dvc dvcignore dsguard checksums md sha"
)
_DESCRIPTIONS = _set(
    "annotation annotations anno label labels labelmap class classes classnames categories synset synsets "
    "wnids words box boxes bbox gt meta metadata info caption captions manifest index list mapping attributes"
)
_DATA_SUFFIXES = _set(
    "json jsonl xml yaml yml toml csv tsv lst mat names npy npz pkl h5 parquet xlsx cache md rst"
)

_IMAGES = _set("image images img imgs jpegimages pngimages")
_TARGETS = _set(
    "mask masks label labels annotation annotations ann anno gt gts groundtruth truth seg segs segmentation "
    "segmentations trimap trimaps matte mattes target targets"
)
_VIEWS = _set(
    "rgb color depth disparity input inputs output outputs source lq hq lr hr low high blur blurred sharp "
    "noisy clean hazy clear left right"
)


def as_path(written: str) -> str:
    """The file that a name from a list or an archive stands for, also where the locale is not UTF-8."""
    return written if written.isascii() else os.fsdecode(written.encode("utf-8", "surrogateescape"))


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def nested_split(*splits: str | None) -> str | None:
    """One name for splits that lie inside each other, outermost first: "fold1-train"."""
    named = [word for split in splits if split for word in split.split("-")]
    folds = [word for word in dict.fromkeys(named) if word[-1].isdigit()]
    # The innermost name is the one to trust: train/val.rec is validation data.
    return "-".join(folds + [word for word in named if word not in folds][-1:]) or None


def splits_by_folder(paths: Sequence[str]) -> list[str | None]:
    """The split that each file lies in, going by the names of its folders."""
    folders = [path.rpartition("/")[0] for path in paths]
    known = {f: nested_split(*map(split_in, filter(is_split_name, f.split("/")))) for f in set(folders)}
    return [known[folder] for folder in folders]


def litter(path: str) -> str | None:
    """What a file is, if an operating system left it behind."""
    name = path.rpartition("/")[2].lower()
    return "a macOS metadata file" if name.startswith("._") else _LITTER.get(name)


def is_hidden(folder: str) -> bool:
    """Whether a tool made this folder, and its owner may not know of it."""
    return folder.startswith(".") or folder.lower() in _SYSTEM_FOLDERS or is_tool_litter(folder)


def is_tool_litter(folder: str) -> bool:
    """Whether a hidden folder is one that nothing needs, unlike .git."""
    return folder.lower() in _TOOL_LITTER


def is_readme(path: str) -> bool:
    return stem(path).lower().startswith(("readme", "read_me", "license", "licence", "changelog"))


def is_document(path: str) -> bool:
    return not _DOCUMENTS.isdisjoint(words(path.rpartition("/")[2]))


def describes_data(path: str) -> bool:
    """Whether a file's name marks it as labels, a split list or other metadata."""
    name = path.rpartition("/")[2]
    return (
        name.rpartition(".")[2].lower() in _DATA_SUFFIXES
        or not _DESCRIPTIONS.isdisjoint(words(name))
        or split_in(name) is not None
    )


def holds_images(folder: str) -> bool:
    """Whether a folder is called "images" or the like, which no class is, unlike "cat_images"."""
    rest = [word for word in words(folder) if not word.isdigit() and split_in(word) is None]
    return "".join(rest) in _IMAGES or folder == "leftImg8bit"


def holds_targets(folder: str) -> bool:
    return not _TARGETS.isdisjoint(words(folder))


def roles(folder: str) -> frozenset[str]:
    """The words by which a folder may be one side of a pair: "masks", "depth", "lr"."""
    named = [word for word in words(folder) if not word.isdigit()]
    return (_IMAGES | _TARGETS | _VIEWS).intersection(named if len(named) <= MAX_ROLE_WORDS else ())


def are_counterparts(folder: str, other: str) -> bool:
    """Whether folders' names suit halves of a pair: "photos" and "masks", but not "mask" and "no_mask"."""
    ours, theirs = roles(folder), roles(other)
    return ours.isdisjoint(theirs) and bool((ours and theirs) or (ours | theirs) & _TARGETS)


def sample_name(path: str) -> str:
    """What the files of one sample share: "img_07.jpg" and "07_mask.png" both give "07"."""
    pieces = re.split(r"[-_. ]+", stem(path).lower())
    kept = [piece for piece in pieces if not (piece in _IMAGES or piece in _TARGETS or piece in _VIEWS)]
    return "_".join(kept)
