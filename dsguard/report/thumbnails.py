"""Small pictures of chosen records. They are made in workers, since the images may be damaged."""

from collections.abc import Iterable

import numpy as np

from dsguard.errors import DsguardError
from dsguard.formats import formats
from dsguard.model.columns import Blobs
from dsguard.model.dataset import Dataset
from dsguard.model.options import Options
from dsguard.model.records import Field, Role
from dsguard.sharding.cargo import raw_image
from dsguard.sharding.feeds import SKIP, Piece
from dsguard.sharding.routes import pieces
from dsguard.workers import Lost
from dsguard.workers.local import LocalPool


def thumbnails(wanted: Iterable[tuple[Dataset, int]], options: Options) -> dict[tuple[str, int], bytes]:
    """JPEGs by dataset path and record. A record of which nothing can be seen is left out."""
    tasks, names = [], []
    for dataset, record in dict.fromkeys(wanted):
        if record < dataset.records:
            tasks.append(next(pieces(dataset, np.array([record]), np.array([0]))))
            names.append((dataset.path, record))
    with LocalPool(options.jobs, options.timeout) as pool:
        made = pool.map(_thumbnail, tasks)
        return {names[index]: jpeg for index, jpeg in made if jpeg and not isinstance(jpeg, Lost)}


def _thumbnail(piece: Piece) -> bytes | None:
    reader = formats()[piece.span.format].reader
    row = int(np.flatnonzero(piece.places != SKIP)[0])
    try:
        for batch in reader.read(piece.span, False):
            if row < batch.count:
                fields = reader.interpret(piece.span, batch).fields.values()
                return next(filter(None, (_picture(field[row : row + 1]) for field in fields)), None)
            row -= batch.count
    except DsguardError:
        pass
    return None


def _picture(field: Field) -> bytes | None:
    from dsguard.images import pixels

    if field.role is Role.IMAGE and isinstance(field.column, Blobs):
        return pixels.thumbnail(field.column.at(0))
    try:
        image = raw_image(field, 0)
    except ValueError:
        return None
    return pixels.thumbnail(pixels.encode(image, "PNG")) if image.shape[2] in (1, 3, 4) else None
