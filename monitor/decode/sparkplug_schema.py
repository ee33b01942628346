"""The fields of Sparkplug B's protobuf payload that we use, declared without generated code."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Text is declared as bytes, since protobuf's handling of invalid UTF-8 varies by backend.
_MESSAGES = {
    "Payload": [(1, "timestamp", "uint64"), (2, "metrics", "Metric[]"), (3, "seq", "uint64")],
    "Metric": [
        (1, "name", "bytes"),
        (2, "alias", "uint64"),
        (3, "timestamp", "uint64"),
        (4, "datatype", "uint32"),
        (7, "is_null", "bool"),
        (9, "properties", "Properties"),
        (10, "int_value", "uint32"),
        (11, "long_value", "uint64"),
        (12, "float_value", "float"),
        (13, "double_value", "double"),
        (14, "boolean_value", "bool"),
        (15, "string_value", "bytes"),
    ],
    "Properties": [(1, "keys", "bytes[]"), (2, "values", "Property[]")],
    "Property": [(3, "int_value", "uint32"), (8, "string_value", "bytes")],
}


def _build_payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in fields:
            kind = declared.removesuffix("[]")
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if name.endswith("_value"):
                if not message.oneof_decl:
                    message.oneof_decl.add(name="value")
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _build_payload_class()
