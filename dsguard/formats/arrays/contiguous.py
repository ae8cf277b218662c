"""An array that lies in one piece, so that any row is found by arithmetic."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from dsguard.formats.arrays.model import CUT_OFF, Gap, Rows, Shape, Source, cell
from dsguard.formats.arrays.session import Session
from dsguard.model.columns import Array, Indices
from dsguard.model.parts import SPAN_BYTES
from dsguard.storage import File

# In Fortran order, reading through the other rows beats a request per column while columns are this short.
SHORT_COLUMN_BYTES = 16 << 10
BLOCK_BYTES = 8 << 20
# Reading through this much costs about as much as one more call, so labels are picked from one read.
CALL_BYTES = 16 << 10


def stretches(rows: Indices, band: int | None = None) -> tuple[Indices, Indices]:
    """Where each run of consecutive rows starts among the rows, and its length. None crosses a band."""
    opens = np.ones(len(rows), bool)
    opens[1:] = rows[1:] != rows[:-1] + 1
    if band is not None:
        opens |= rows % band == 0
    places = np.flatnonzero(opens)
    return places, np.concatenate([places[1:], [len(rows)]]) - places


@dataclass(frozen=True)
class Contiguous(Source):
    file: str
    offset: int
    shape: Shape
    itemsize: int
    # How many bytes the file holds from the offset on.
    room: int
    fortran: bool = False

    @property
    def seekable(self) -> bool:
        return not self.fortran

    @property
    def gaps(self) -> tuple[Gap, ...]:
        total, rows = prod(self.shape), prod(self.shape[:1])
        missing = total - max(self.room, 0) // self.itemsize
        if missing <= 0:
            return ()
        lost = min(missing, rows) if self.fortran else -(-missing // (total // rows))
        return (Gap.run(CUT_OFF, rows - lost, rows),)

    def read(self, session: Session, rows: Indices) -> Rows:
        return Rows(self.read_from(session.file(self.file), rows))

    def read_from(self, file: File, rows: Indices) -> Array:
        if self.fortran:
            return self._across(file, rows)
        row_bytes = prod(self.shape[1:]) * self.itemsize
        places, counts = stretches(rows)
        first, stop = (int(rows.min()), int(rows.max()) + 1) if len(places) > 1 else (0, 0)
        if 0 < (stop - first) * row_bytes <= min(len(places) * CALL_BYTES, SPAN_BYTES):
            between = file.array(self.offset + first * row_bytes, (stop - first) * row_bytes)
            data = between.view(cell(row_bytes))[rows - first]
        elif 2 * len(places) > len(rows):
            # Ranges of one size are the quickest to gather.
            data = file.gather(self.offset + rows * row_bytes, np.full(len(rows), row_bytes)).buffer
        else:
            data = file.gather(self.offset + rows[places] * row_bytes, counts * row_bytes).buffer
        return data.view(cell(self.itemsize)).reshape(len(rows), *self.shape[1:])

    def _across(self, file: File, rows: Indices) -> Array:
        """In Fortran order a row is one element of every column."""
        length, columns = self.shape[0], prod(self.shape[1:])
        first, stop = int(rows.min()), int(rows.max()) + 1
        skip = length if length * self.itemsize <= SHORT_COLUMN_BYTES else stop - first
        out = np.empty((columns, len(rows)), cell(self.itemsize))
        step = max(BLOCK_BYTES // (skip * self.itemsize), 1)
        for column in range(0, columns, step):
            count = min(step, columns - column)
            starts = self.offset + (np.arange(column, column + count) * length + first) * self.itemsize
            if skip == length:
                data = file.array(int(starts[0]), ((count - 1) * length + stop - first) * self.itemsize)
            else:
                data = file.gather(starts, np.full(count, skip * self.itemsize)).buffer
            lines = np.ndarray(
                (count, stop - first), out.dtype, data, strides=(skip * self.itemsize, self.itemsize)
            )
            out[column : column + count] = lines[:, rows - first]
        return np.ascontiguousarray(out.reshape(*self.shape[:0:-1], len(rows)).T)

    def flattened(self) -> tuple[Contiguous, Shape]:
        shape = (min(prod(self.shape), max(self.room, 0) // self.itemsize),)
        return replace(self, shape=shape, fortran=False), shape
