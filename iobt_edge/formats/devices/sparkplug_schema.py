"""The fields of Sparkplug B's protobuf messages that are read. Other fields are skipped."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from iobt_edge.protocol import Refusal

# Each message's fields by number. Strings are read as bytes, since protobuf runtimes differ on
# invalid UTF-8.
_MESSAGES = {
    "Payload": {
        1: "optional uint64 timestamp",
        2: "repeated Metric metrics",
        3: "optional uint64 seq",
    },
    "Metric": {
        1: "optional bytes name",
        2: "optional uint64 alias",
        3: "optional uint64 timestamp",
        4: "optional uint32 datatype",
        5: "optional bool is_historical",
        7: "optional bool is_null",
        9: "optional PropertySet properties",
        10: "optional uint32 int_value",
        11: "optional uint64 long_value",
        12: "optional float float_value",
        13: "optional double double_value",
        14: "optional bool boolean_value",
        15: "optional bytes string_value",
    },
    "PropertySet": {1: "repeated bytes keys", 2: "repeated PropertyValue values"},
    "PropertyValue": {3: "optional uint32 int_value"},
}


def _payload_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            label, kind, field_name = declaration.split()
            field = message.field.add(name=field_name, number=number)
            field.label = kinds.Label.Value(f"LABEL_{label.upper()}")
            if kind in _MESSAGES:
                field.type_name = f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def parse_payload(payload: bytes) -> Any:
    try:
        return Payload.FromString(bytes(payload))
    except DecodeError:
        raise Refusal("malformed", "the message is not a Sparkplug B protobuf") from None
