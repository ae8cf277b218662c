"""Write LMDB shards. Readers go by key order, so records get new keys wherever they can."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from dsguard import text
from dsguard.errors import RefusedError
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.labelled import ELSEWHERE, Labelled, labelled, reordered, uncast
from dsguard.formats.lmdb import DATA_FILE, NAME, keys, metadata, store
from dsguard.formats.lmdb.conventions import basicsr
from dsguard.formats.lmdb.conventions.grouped import SCENE_TEXT
from dsguard.formats.lmdb.layout import KEY, VALUE, Convention, Layout, Naming, Values
from dsguard.model.columns import Blobs, Columns, Indices, as_blobs
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, PixelOrder, Role
from dsguard.payloads import datum, wire

_DATUMS = Convention(Values.DATUMS.value, Values.DATUMS, Naming.PREFIXED)
_BARE = Convention(Values.OPAQUE.value, Values.OPAQUE, Naming.PREFIXED)
_CONVERTED_AT_ONCE = 8 << 20


@dataclass
class Copies(Target):
    convention: Convention
    rebuilt: dict[bytes, metadata.Rebuilt] = field(default_factory=dict)
    # The sources' meta_info.txt files.
    meta_infos: tuple[str, ...] = ()
    format = NAME
    suffix = ".lmdb"
    inner = DATA_FILE

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        convention = self.convention
        numbers = keys.in_key_order(convention.first_number, slot.records, self._digits(slot))
        appending = convention.naming is not Naming.KEPT and len(convention.columns) == 1
        listing = metadata.KEY_LIST in self.rebuilt or self.meta_infos
        written: list[bytes] = []
        with store.created(path) as database:
            for block in blocks:
                own, numbers = numbers[: block.count], numbers[block.count :]
                families = list(zip(self._keys(block, own, slot), self._values(block), strict=True))
                database.add(families, appending=appending)
                written += map(bytes, families[0][0]) if listing else ()
            database.commit(appending=appending)
            if convention.naming is Naming.NUMBERED:
                written.sort(key=len)
            database.put(
                {key: metadata.anew(how, slot.records, written) for key, how in self.rebuilt.items()}
            )
        if self.meta_infos:
            with open(os.path.join(path, basicsr.META_INFO), "wb") as file:
                file.write(basicsr.meta_info(self.meta_infos, written))

    def _digits(self, slot: Slot) -> int:
        if self.convention.naming is Naming.NUMBERED:
            return self.convention.digits
        return max(keys.CAFFE_DIGITS, len(str(slot.records - 1)))

    def _keys(self, block: Block, numbers: Indices, slot: Slot) -> list[Blobs]:
        convention = self.convention
        if convention.naming is Naming.NUMBERED:
            return [
                wire.decimals(numbers, convention.digits, family.prefix) for family in convention.families
            ]
        if convention.naming is Naming.PREFIXED:
            return [keys.prefixed(numbers, self._digits(slot), block.keys, store.LONGEST_KEY)]
        assert block.keys is not None
        return [block.keys]

    def _values(self, block: Block) -> list[Blobs]:
        columns = [_blobs(block.columns, name) for name in self.convention.columns]
        if not columns[0].present.all():
            raise RefusedError("a value could not be read, so it cannot be copied; see `dsguard scan`")
        for family, column in zip(self.convention.families, columns, strict=False):
            if family.required and not column.present.all():
                entry = keys.shown(family.prefix)
                raise RefusedError(
                    f"some records have no `{entry}` entry. Pass --drop-bad to leave them out."
                )
        return columns

    def recover(self, span: Span, batch: Batch) -> Columns:
        columns = {name: batch.stored[name] for name in self.convention.columns}
        return columns | {KEY: batch.keys} if self.convention.by_name and batch.keys else columns


def _blobs(columns: Columns, name: str) -> Blobs:
    column = columns[name]
    assert isinstance(column, Blobs)
    return column


@dataclass(kw_only=True)
class Converted(Copies):
    """Inputs as they are, with their texts if they have any."""

    source: Labelled

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        super().write(path, slot, (piece for block in blocks for piece in self._stored(block)))

    def _stored(self, block: Block) -> Iterator[Block]:
        inputs = self.source.inputs(block)
        labels = self.source.values(self.source.label, block) if self.source.label else None
        for rows in wire.lots(inputs.sizes, _CONVERTED_AT_ONCE):
            values = self._packed(inputs[rows], labels and labels[rows])
            columns: Columns = dict(zip(self.convention.columns, values, strict=True))
            yield Block(len(values[0]), columns, block.keys and block.keys[rows])

    def _packed(self, inputs: Blobs, labels: Blobs | None) -> list[Blobs]:
        return [inputs] if labels is None else [inputs, labels]

    def recover(self, span: Span, batch: Batch) -> Columns:
        inputs, *labels = (_blobs(batch.stored, name) for name in self.convention.columns)
        return self.source.columns(inputs, labels[0] if labels else None)


@dataclass(kw_only=True)
class Datums(Converted):
    # datum.IMAGE, RAW or FLOATS.
    held_as: str
    # Of one input, in three dimensions; and its order, if that is not Caffe's.
    shape: tuple[int, ...] = ()
    order: PixelOrder | None = None

    def _packed(self, inputs: Blobs, labels: Blobs | None) -> list[Blobs]:
        source, classes = self.source, None
        if source.label and labels is not None:
            if (labels.sizes != np.dtype(source.label.dtype).itemsize).any():
                raise _several_labels(source.label.name, "several")
            classes = np.frombuffer(source.cast(source.label, labels, "int32").copy().buffer, np.int32)
        if self.order:
            inputs = self._reordered(inputs, self.shape, self.order, datum.PIXELS)
        if self.held_as == datum.FLOATS:
            inputs = source.cast(source.main, inputs, "float32")
        return [datum.build(inputs, self.held_as, self._stored_shape, classes)]

    @property
    def _stored_shape(self) -> tuple[int, ...]:
        return (
            (self.shape[2], *self.shape[:2]) if self.order and not self.order.channels_first else self.shape
        )

    def _reordered(
        self, inputs: Blobs, shape: tuple[int, ...], given: PixelOrder, wanted: PixelOrder
    ) -> Blobs:
        images = np.frombuffer(inputs.copy().buffer, self.source.main.dtype).reshape(len(inputs), *shape)
        return as_blobs(reordered(images, given, wanted))

    def recover(self, span: Span, batch: Batch) -> Columns:
        datums, source = datum.parse(_blobs(batch.stored, VALUE)), self.source
        inputs = (
            uncast(source.main, datums.floats, "float32") if self.held_as == datum.FLOATS else datums.data
        )
        if self.order:
            inputs = self._reordered(inputs, self._stored_shape, datum.PIXELS, self.order)
        labels = uncast(source.label, as_blobs(datums.labels), "int32") if source.label else None
        return source.columns(inputs, labels)


def _several_labels(name: str, count: str) -> RefusedError:
    return RefusedError(
        f"a Caffe Datum holds one integer label, but {name} has {count} values per record; "
        "convert to hdf5 or recordio instead"
    )


def copier(parts: Sequence[Part]) -> Target:
    layouts: list[Layout] = [part.layout for part in parts if part.layout and part.signature]
    if not layouts:
        raise RefusedError(f"{parts[0].path}: no record in it can be read")
    convention = layouts[0].convention
    kinds = {layout.convention.values for layout in layouts} - {Values.OPAQUE, Values.MIXED}
    shapes = {(*layout.convention.columns, layout.convention.by_name) for layout in layouts}
    if len(kinds) > 1 or len(shapes) > 1:
        titles = sorted({layout.convention.title for layout in layouts})
        raise RefusedError(
            f"the databases are laid out differently ({text.some(titles)}); shard them one at a time"
        )
    target = Copies(
        convention, layouts[0].rebuilt, tuple(filter(None, (layout.meta_info for layout in layouts)))
    )
    target.sorted_by_key = convention.naming is Naming.KEPT
    target.notes = _notes(convention, target.rebuilt)
    return target


def _notes(convention: Convention, rebuilt: dict[bytes, metadata.Rebuilt]) -> tuple[str, ...]:
    notes = []
    if convention.naming is Naming.KEPT:
        listing = f" and the order of {basicsr.META_INFO}" if convention.by_name else ""
        notes.append(
            "Records keep their keys, since loaders look them up by name. A shuffle decides which shard "
            f"a record goes to{listing}; each database is still read in key order."
        )
    elif convention.naming is Naming.NUMBERED:
        notes.append(f"Each shard numbers its keys anew from {convention.first_number}.")
    else:
        notes.append("Each key is a new number followed by the old name.")
    if copied := [keys.shown(key) for key, how in rebuilt.items() if isinstance(how, bytes)]:
        notes.append(f"Every shard has an unchanged copy of {text.some(copied)}.")
    return tuple(notes)


def converter(schema: Schema) -> Target:
    source = labelled(schema, "a Caffe Datum", texts=True)
    main, label = source.main, source.label
    if label and label.role is Role.TEXT:
        return Converted(SCENE_TEXT, {b"num-samples": metadata.Count()}, source=source)
    if label and label.shape is not None and prod(label.shape) != 1:
        raise _several_labels(label.name, f"{prod(label.shape):,}")
    if main.role is Role.IMAGE:
        return Datums(_DATUMS, source=source, held_as=datum.IMAGE)
    if main.dtype is None and not label:
        return Converted(_BARE, source=source)
    if main.shape is None or len(main.shape) > 3 or not all(main.shape):
        raise RefusedError(
            f"a Caffe Datum holds an image, or numbers of one shape in up to three dimensions, "
            f"and {main.name} is neither; {ELSEWHERE}"
        )
    shape = (1, *main.shape) if len(main.shape) == 2 else (*main.shape, 1, 1, 1)[:3]
    order = source.image_order if len(main.shape) == 3 else None
    # Planes of unknown meaning stay as they are.
    order = None if order and order.channels_first and (order.bgr or not source.pixels) else order
    held_as = datum.RAW if main.dtype == np.uint8 else datum.FLOATS
    target = Datums(_DATUMS, source=source, held_as=held_as, shape=shape, order=order)
    target.notes = (
        (f"{main.name} is stored channels first and in BGR order, as Caffe reads it.",) if order else ()
    )
    return target
