"""The fields of Sparkplug B's protobuf messages that are read. Other fields are skipped."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from iobt_edge.protocol import Refusal

_PAYLOAD = {1: "uint64 timestamp", 3: "uint64 seq"}  # field 2, the metrics, is added below
_METRIC = {
    1: "bytes name",  # really a string, but protobuf runtimes differ on invalid UTF-8
    2: "uint64 alias",
    3: "uint64 timestamp",
    4: "uint32 datatype",
    5: "bool is_historical",
    7: "bool is_null",
    10: "uint32 int_value",
    11: "uint64 long_value",
    12: "float float_value",
    13: "double double_value",
    14: "bool boolean_value",
}


def _payload_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, fields in (("Metric", _METRIC), ("Payload", _PAYLOAD)):
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field = declaration.split()
            code = kinds.Type.Value(f"TYPE_{kind.upper()}")
            message.field.add(name=field, number=number, type=code, label=kinds.LABEL_OPTIONAL)
    message.field.add(name="metrics", number=2, type_name=".Metric", label=kinds.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def parse_payload(payload: bytes) -> Any:
    try:
        return Payload.FromString(bytes(payload))
    except DecodeError:
        raise Refusal("malformed", "the message is not a Sparkplug B protobuf") from None
