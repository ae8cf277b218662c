"""What people mean by the names that they give to arrays."""

import re
from enum import Enum, auto
from functools import lru_cache

from dsguard.model.splits import split_in


class Meaning(Enum):
    INPUT = auto()
    LABEL = auto()
    # Describes the data as a whole: a mean image, the names of the classes.
    TABLE = auto()
    # Points at the rows of another array.
    INDEX = auto()
    NONE = auto()


_STATISTIC = re.compile("means?|avg|average|stds?|stdd?ev|var|variance|cov|min|max|scale|columns")
# The first that matches wins, so "label_names" is a table and "image_labels" a label.
_PATTERNS = {
    Meaning.INDEX: "indptr|ptr|offsets?|indices|indexes|index|idxs?|inds|splits|lengths|lens|starts|ends",
    Meaning.TABLE: f"{_STATISTIC.pattern}|stats|names?"
    "|classes|classnames|categories|vocab|vocabulary|synsets|palette|map|mapping|lut|counts?|weights"
    "|shape|size|dims|meta|metadata|info|config|version|keys|unique|num",
    Meaning.LABEL: "y|ys|labels?|lbls?|targets?|class|cls|gt|truth|groundtruth",
    Meaning.INPUT: "x|xs|data|images?|imgs?|inputs?|features?|feats?|samples?|pixels|signals?|frames"
    "|videos?|audio|waveforms?|points|patches|embeddings?|observations|tokens|jpe?gs?|pngs?",
}
_MEANINGS = {meaning: re.compile(pattern) for meaning, pattern in _PATTERNS.items()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_GLUED = re.compile(r"(?i)(?<![a-z])(?:([xy])(train|test|valid|val)|(train|test|valid|val)([xy]))(?![a-z])")
_WEIGHT = re.compile(
    r"(?i)(?:^|/)(?:(?:model|optimizer)_weights/|vars/\d+$)"
    r"|(?:^|[/._])(?:kernel|weight|bias|biases|gamma|beta|(?:moving|running)_\w+|param_\d+|[wb]\d*)$|:0$"
)
# PyTables' indexes, MATLAB's cells and AnnData's categories.
_BOOKKEEPING = re.compile(r"(?:^|/)(?:_i_[^/]*|#refs#|#subsystem#|__categories)/")


def parent_of(name: str) -> str:
    return name.rpartition("/")[0]


def leaf_of(name: str) -> str:
    return name.rpartition("/")[2]


def split_of(name: str) -> str | None:
    return split_in(_unglued(name))


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, without those that name a split."""
    return [word.lower() for word in _WORD.findall(_unglued(name)) if not split_in(word)]


def meaning_of(name: str) -> Meaning:
    """By an array's own name, or by its group's where that says more: labels/fine, images/train."""
    leaf = leaf_of(name)
    own, inherited = _meaning(leaf), _meaning(leaf_of(parent_of(name)))
    vague = own is Meaning.NONE or leaf == "data"
    if not words_of(leaf) or (vague and inherited in (Meaning.LABEL, Meaning.TABLE)):
        return inherited
    return own


def stem_of(name: str) -> str:
    """What sets a row set apart from its like: "query" for "query_images", "2" for "data2"."""
    pieces = re.findall(r"[^\W\d_]+|\d+", name)
    return "_".join(piece for piece in pieces if _meaning(piece) is Meaning.NONE) or "_".join(pieces)


def lists_classes(name: str) -> bool:
    words = set(words_of(leaf_of(name)))
    named = "names" in words and words & {"class", "label", "target", "category"}
    return bool(named or words & {"classes", "classnames", "categories", "synsets"})


def describes_columns(name: str) -> bool:
    words = set(words_of(leaf_of(name)))
    return words == {"feature", "names"} or any(map(_STATISTIC.fullmatch, words))


def is_weight(name: str) -> bool:
    return _WEIGHT.search(name) is not None


def is_bookkeeping(name: str) -> bool:
    return _BOOKKEEPING.search(name) is not None


@lru_cache(maxsize=1024)
def _meaning(name: str) -> Meaning:
    words = words_of(name)
    return next((m for m, pattern in _MEANINGS.items() if any(map(pattern.fullmatch, words))), Meaning.NONE)


def _unglued(name: str) -> str:
    return _GLUED.sub(lambda match: "_".join(filter(None, match.groups())), name)
