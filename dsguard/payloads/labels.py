"""Labels that each record stores as a run of numbers of its own length."""

import numpy as np

from dsguard.model.columns import Blobs
from dsguard.model.records import Field, Role
from dsguard.payloads import wire


def usual_width(labels: Blobs, dtype: str) -> int:
    widths = labels.sizes[labels.sizes > 0] // np.dtype(dtype).itemsize
    return int(np.bincount(widths).argmax()) if len(widths) else 1


def label_fields(labels: Blobs, dtype: str, width: int) -> dict[str, Field]:
    """An array of `width` values per record. Labels of another length are kept whole in a second field."""
    itemsize = np.dtype(dtype).itemsize
    lines = wire.leading(labels, width * itemsize).view(dtype)
    fields = {"label": Field(Role.LABEL, lines[:, 0] if width == 1 else lines)}
    odd = labels.present & (labels.sizes != width * itemsize)
    if odd.any():
        fields["odd_label"] = Field(
            Role.LABEL, wire.only(labels, odd), dtype, (labels.sizes // itemsize * odd)[:, None]
        )
    return fields
