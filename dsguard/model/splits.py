"""The words by which people name splits and folds."""

import re

_TRAINING = ("training", "trainval", "train")
_HELD_OUT = ("validation", "valid", "val", "dev", "evaluation", "eval", "testing", "test", "holdout")
_SPLIT = re.compile(
    rf"(?<![a-z])(?:({'|'.join(_TRAINING + _HELD_OUT)})(?:set|ing)?(?![a-z])|(fold|split|cv)[-_ ]?(\d+))"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


def split_in(name: str) -> str | None:
    """The split that a file, folder, group or array name carries: "X_train" gives "train"."""
    found = _SPLIT.findall(_WORD_START.sub("_", name).lower())
    return "-".join(word or kind + number for word, kind, number in found) or None


def is_split_name(name: str) -> bool:
    """Whether a name is a split and little else, unlike the class "bullet_train" or "test_tube"."""
    return split_in(name) is not None and not _SPLIT.sub("", name.lower()).strip("0123456789-_. ")


def is_held_out(split: str | None) -> bool:
    return split is not None and split.split("-")[-1] in _HELD_OUT
