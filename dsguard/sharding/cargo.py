"""Which values of a record are carried into the shards: its stored ones, or for a conversion its fields."""

from dataclasses import dataclass, replace

import numpy as np

from dsguard import pulse, sniff
from dsguard.formats.base import Schema
from dsguard.model.columns import Array, Blobs, Column, Columns, as_blobs
from dsguard.model.records import Field, PixelOrder, Role


class UnfitError(Exception):
    """One of the records at hand cannot be carried."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


@dataclass(frozen=True)
class Resize:
    height: int
    width: int
    # How the new pixels are stored; None for an encoded image.
    pixels: PixelOrder | None
    # Of an image that is to be decoded.
    max_pixels: int

    @property
    def most_bytes(self) -> int:
        """Of one resized image. Noise grows a little when it is encoded."""
        raw = self.height * self.width * 3
        return raw if self.pixels else raw + raw // 50 + self.height + 1024


@dataclass(frozen=True)
class Cargo:
    # None for a copy.
    schema: Schema | None = None
    resize: Resize | None = None
    # Whether the records are wanted in spite of damage elsewhere in their file.
    salvage: bool = False
    # Columns to leave out of the records' hashes.
    unproved: tuple[str, ...] = ()


def pictures(fields: dict[str, Field]) -> list[str]:
    return [name for name, field in fields.items() if field.role is Role.IMAGE or field.pixels is not None]


def sample(fields: dict[str, Field]) -> dict[str, Field]:
    """The fields of a few records, as a schema holds them."""
    sampled = {}
    for name, field in fields.items():
        dense = field.dense()
        if dense is None and field.shapes is not None:
            raise UnfitError(0, f"the records differ in the shape of {name}, which a conversion would lose")
        sampled[name] = replace(
            field, column=field.column.copy() if dense is None else dense.copy(), shapes=None
        )
    return sampled


def conform(fields: dict[str, Field], schema: Schema, count: int) -> Columns:
    """Each field's column, in the very form that the schema has it."""
    for name in fields.keys() - schema.fields.keys():
        column = fields[name].column
        present = column.present if isinstance(column, Blobs) else np.ones(count, bool)
        if present.any():
            raise UnfitError(int(present.argmax()), f"has {name}, which the first records lack")
    absent = Field(Role.BYTES, Blobs.absent(count))
    return {name: _like(fields.get(name, absent), model, name) for name, model in schema.fields.items()}


def _like(field: Field, model: Field, name: str) -> Column:
    column = field.column
    if field.pixels and model.pixels and field.pixels != model.pixels:
        raise UnfitError(0, f"orders the channels of {name} unlike the first records")
    if isinstance(model.column, Blobs):
        if isinstance(column, Blobs):
            types = {each.dtype and np.dtype(each.dtype) for each in (field, model)}
            if len(types) > 1 and column.present.any():
                kinds = f"{field.dtype or 'bytes'}, where the first records have {model.dtype or 'bytes'}"
                raise UnfitError(int(column.present.argmax()), f"has {name} as {kinds}")
            return column
        if model.dtype is None:
            raise UnfitError(0, f"has {name} as {column.dtype}, where the first records have bytes")
        return as_blobs(_cast(column, np.dtype(model.dtype), name))
    shape = model.column.shape[1:]
    dense = field.dense()
    if dense is None or dense.shape[1:] != shape:
        odd = np.ones(len(column), bool)
        if isinstance(column, Blobs) and field.shapes is not None and field.shapes.shape[1] == len(shape):
            odd = ~column.present | (field.shapes != shape).any(axis=1)
        advice = "; --resize gives images one size" if model.pixels else ""
        raise UnfitError(
            int(odd.argmax()), f"has no {name} of shape {shape}, as the first records have{advice}"
        )
    return _cast(dense, model.column.dtype, name)


def _cast(values: Array, dtype: np.dtype[np.generic], name: str) -> Array:
    if values.dtype == dtype:
        return values
    if not any({values.dtype.kind, dtype.kind} <= set(alike) for alike in ("biuf", "c", "S", "U")):
        raise UnfitError(0, f"has {name} as {values.dtype}, where the first records have {dtype}")
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        # The way back alone would let -1 pass as an unsigned 255.
        differs = (cast.astype(values.dtype) != values) | (cast != values)
        differs &= ~(np.isnan(cast) & np.isnan(values)) if dtype.kind == "f" else True
    changed = differs.reshape(len(values), -1).any(axis=1)
    if changed.any():
        raise UnfitError(
            int(changed.argmax()), f"has a {name} that {dtype}, the first records' type, cannot hold"
        )
    return cast


def resized(fields: dict[str, Field], to: Resize) -> dict[str, Field]:
    names = pictures(fields)
    if len(names) != 1:
        raise UnfitError(0, f"has {len(names)} images, and --resize needs exactly one")
    field = fields[names[0]]
    images = []
    for row in range(len(field.column)):
        pulse.beat()
        try:
            images.append(_scaled(field, row, to))
        except ValueError as error:
            raise UnfitError(row, f"cannot be resized: {error}") from None
    if len({image.shape for image in images}) > 1:
        raise UnfitError(0, "and the records after it differ in their channels")
    return fields | {names[0]: _stored(field, images, to)}


def _scaled(field: Field, row: int, to: Resize) -> Array:
    from dsguard.images import pixels

    if field.role is Role.IMAGE:
        assert isinstance(field.column, Blobs)
        return pixels.resize(field.column.at(row), to.height, to.width, to.max_pixels)
    return pixels.resize_array(raw_image(field, row), to.height, to.width).reshape(to.height, to.width, -1)


def raw_image(field: Field, row: int) -> Array:
    """Height by width by channels, in RGB order."""
    single = field[row : row + 1].dense()
    if single is None or single.dtype != np.uint8 or field.pixels is None:
        raise ValueError("its pixels are not bytes")
    image = single[0]
    if image.ndim == 2:
        image = image[..., None]
    elif field.pixels.channels_first:
        image = image.transpose(1, 2, 0)
    return np.ascontiguousarray(_swapped(image, field.pixels))


def _swapped(images: Array, order: PixelOrder) -> Array:
    return images[..., ::-1] if order.bgr and images.shape[-1] == 3 else images


def _stored(field: Field, images: list[Array], to: Resize) -> Field:
    from dsguard.images import pixels

    if to.pixels is not None:
        stacked = _swapped(np.stack(images), to.pixels)
        stacked = stacked.transpose(0, 3, 1, 2) if to.pixels.channels_first else stacked
        return Field(Role.ARRAY, np.ascontiguousarray(stacked), pixels=to.pixels)
    # What was stored without loss stays so.
    lossy = np.zeros(len(images), bool)
    if field.role is Role.IMAGE and isinstance(field.column, Blobs):
        lossy = sniff.encodings_of(field.column) == sniff.JPEG
    encoded = (
        pixels.encode(image, "JPEG" if jpeg else "PNG") for image, jpeg in zip(images, lossy, strict=True)
    )
    return Field(Role.IMAGE, Blobs.of(encoded))
