"""Which splits belong together, where one path holds several projects or rounds of cross-validation."""

import re
from collections import defaultdict
from collections.abc import Iterator

from dsguard.model.splits import split_in
from dsguard.rules.scene import Scene

type Place = tuple[str, ...]


def counterparts(ours: list[Scene], theirs: list[Scene]) -> Iterator[tuple[list[Scene], list[Scene]]]:
    """Groups to compare, so that each dataset meets the nearest ones of the other split, and each once."""
    sides = [{id(scene): _places(scene.dataset.path) for scene in side} for side in (ours, theirs)]
    shared = set.intersection(*({place for places in side.values() for place in places} for side in sides))
    homes = {key: next(p for p in places if p in shared) for side in sides for key, places in side.items()}
    at_home: dict[Place, tuple[list[Scene], list[Scene]]] = defaultdict(lambda: ([], []))
    below: dict[Place, tuple[list[Scene], list[Scene]]] = defaultdict(lambda: ([], []))
    for index, side in enumerate((ours, theirs)):
        for scene in side:
            for place in shared.intersection(sides[index][id(scene)]):
                (at_home if place == homes[id(scene)] else below)[place][index].append(scene)
    for place, (first, second) in at_home.items():
        yield first, second + below[place][1]
        yield below[place][0], second


def _places(path: str) -> list[Place]:
    """Nearest first: the name without its split, as train1.txt and test1.txt share it, then each folder."""
    steps = re.split("[/:]", path)
    named = max((index for index, step in enumerate(steps) if split_in(step)), default=len(steps) - 1)
    rest = [word for word in re.findall(r"[^\W\d_]+|\d+", steps[named].lower()) if not split_in(word)]
    return [(*steps[:named], "/", *rest), *(tuple(steps[:depth]) for depth in range(named, -1, -1))]
