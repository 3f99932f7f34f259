"""The short declaration, and the converters, against what the onnx package says."""

import onnx
import pytest

from armrt.formats.onnx.attributes import parameter_name
from armrt.formats.onnx.converters import CONVERTERS
from armrt.formats.onnx.schema import ATTRIBUTE_FIELDS, ELEMENT_TYPES, MESSAGES


def test_every_declared_field_is_onnxs_own():
    pending, seen = [("Model", onnx.ModelProto.DESCRIPTOR)], set()
    while pending:
        name, theirs = pending.pop()
        seen.add(name)
        for field, declaration in MESSAGES[name].items():
            number, kind = declaration.rstrip("*[]").split()
            real = theirs.fields_by_name[field]
            assert (int(number), declaration[-1] in "*]") == (real.number, real.is_repeated), real.full_name
            code = "MESSAGE" if kind in MESSAGES else "BYTES" if kind == "view" else kind.upper()
            alike = {real.TYPE_ENUM: real.TYPE_INT32, real.TYPE_STRING: real.TYPE_BYTES}.get(real.type)
            assert getattr(real, f"TYPE_{code}") in (real.type, alike), real.full_name
            if kind in MESSAGES and kind not in seen:
                pending.append((kind, real.message_type))
    assert seen == set(MESSAGES)


def test_type_codes():
    assert [onnx.TensorProto.DataType.Name(code).lower() for code in range(len(ELEMENT_TYPES))] == list(ELEMENT_TYPES)
    long_names = {"f": "float", "i": "int", "s": "string", "t": "tensor", "g": "graph"}
    for code, field in ATTRIBUTE_FIELDS.items():
        assert onnx.AttributeProto.AttributeType.Name(code).lower() == long_names.get(field, field)


@pytest.mark.parametrize("opset", range(7, onnx.defs.onnx_opset_version() + 1))
def test_converters_understand_every_attribute(opset):
    missed = set()
    for layer, converter in CONVERTERS.items():
        name = layer.removeprefix("onnx.")
        if opset >= converter.since and onnx.defs.has(name, opset):
            attributes = onnx.defs.get_schema(name, opset).attributes
            missed |= {(name, key) for key in attributes if parameter_name(key) not in converter.kinds}
    assert missed <= {("Constant", "value_string"), ("Constant", "value_strings")}
