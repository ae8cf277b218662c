"""How much room records take once a loader has decoded them."""

import numpy as np

from dsguard.model.columns import Indices
from dsguard.model.facts import Fact, Facts
from dsguard.rules.scene import Scene, row_arrays


def pixel_counts(facts: Facts) -> Indices:
    """The elements of each record's first image, and 0 where it has none."""
    elements = facts[Fact.HEIGHT].astype(np.int64)
    elements *= facts[Fact.WIDTH]
    elements *= np.maximum(facts[Fact.CHANNELS], 1)
    return elements


def decoded_bytes(facts: Facts) -> Indices:
    """Of a record with an encoded image, its pixels; of any other, the record as it is."""
    pixels = pixel_counts(facts)
    pixels *= np.maximum(facts[Fact.BITS] // 8, 1)
    return np.maximum(pixels, facts[Fact.SIZE], out=pixels, casting="unsafe")


def typical(values: Indices) -> int:
    """The median of the known values; the lower one where there are two."""
    known = values[values > 0]
    return int(np.quantile(known, 0.5, method="lower", overwrite_input=True)) if len(known) else 0


def input_elements(scene: Scene) -> int:
    """The elements that a typical record brings into the input batch. 0 if that is not known."""
    facts, crop = scene.facts, scene.options.crop
    if facts.get(Fact.HEIGHT) is not None:
        return crop * crop * typical(facts[Fact.CHANNELS]) if crop else typical(pixel_counts(facts))
    return max((array.row_elements for array in row_arrays(scene.dataset.parts[0])), default=0)
