"""Protobuf message classes from a description in code, with no .proto file or generated module."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(messages: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """A proto2 class for each message.

    A field reads "[repeated|packed|oneof] TYPE NAME NUMBER", where TYPE is a scalar type or another of the
    messages. Packed fields are repeated ones that are written packed; both forms are always read. The oneof
    fields of a message form one group, named "kind". A map is a repeated message of key 1 and value 2.
    """
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for description in fields:
            _add_field(message, description, messages)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}


def _add_field(
    message: descriptor_pb2.DescriptorProto, description: str, known: Mapping[str, object]
) -> None:
    *modifiers, kind, name, number = description.split()
    repeated = "repeated" in modifiers or "packed" in modifiers
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    if kind in known:
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    else:
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    if "packed" in modifiers:
        field.options.packed = True
    if "oneof" in modifiers:
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name="kind")
