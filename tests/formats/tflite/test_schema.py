"""Our declaration of the schema, held to LiteRT's generated bindings."""

import inspect
import re
from pathlib import Path

import pytest
from ai_edge_litert import schema_py_generated as bindings

from armrt.formats.tflite import flatbuffer, schema
from armrt.formats.tflite.converters import CONVERTERS
from armrt.formats.tflite.operators import SUBGRAPH_OPTIONS

CODES = {"Bool": "?", "Int8": "bB", "Uint8": "B", "Int32": "i", "Uint32": "I", "Uint64": "Q", "Float32": "f"}
SHORTENED = {"activation": "fused_activation_function", **{f"dilation_{x}": f"dilation_{x}_factor" for x in "dhw"}}


def names_in(enum):
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


TABLES = {
    "Model": schema.MODEL,
    "SubGraph": schema.SUBGRAPH,
    "Tensor": schema.TENSOR,
    "QuantizationParameters": schema.QUANTIZATION,
    "SparsityParameters": schema.SPARSITY,
    "DimensionMetadata": schema.DIMENSION,
    "Operator": schema.OPERATOR,
    "OperatorCode": schema.OPERATOR_CODE,
    "Buffer": schema.BUFFER,
    "ExternalBuffer": schema.EXTERNAL_BUFFER,
    "ExternalBufferGroup": schema.EXTERNAL_GROUP,
    "BlockwiseQuantization": schema.BLOCKWISE,
    "Metadata": schema.METADATA,
    "SignatureDef": schema.SIGNATURE,
    "TensorMap": schema.TENSOR_MAP,
    **{names_in(bindings.BuiltinOptions)[key]: table for key, table in schema.OPTIONS.items()},
    **{names_in(bindings.BuiltinOptions2)[key]: table for key, table in schema.OPTIONS_2.items()},
}


@pytest.mark.parametrize("table", TABLES)
def test_fields_have_the_bindings_slots_types_and_defaults(table):
    adders = {name.lower(): function for name, function in vars(bindings).items() if name.startswith(f"{table}Add")}
    for slot, (name, field) in enumerate(TABLES[table].fields.items()):
        adder = adders.get(f"{table}Add{SHORTENED.get(name, name)}".replace("_", "").lower())
        if adder is None:
            assert field is None, f"{name} is not in the schema"
            continue
        kind, number, default = re.search(r"Prepend(\w+)Slot\((\d+), .*, (.*)\)", inspect.getsource(adder)).groups()
        assert int(number) == slot
        if isinstance(field, flatbuffer.Scalar):
            assert field.code in CODES[kind]
            assert field.default == float(default)
        elif isinstance(field, flatbuffer.Enum):
            assert (kind[-2:], default) == ("t8", "0")
        elif field is not None:
            assert kind == "UOffsetTRelative"


@pytest.mark.parametrize(
    ("ours", "enum"),
    [
        (schema.OPERATOR_NAMES, bindings.BuiltinOperator),
        (schema.TYPE_NAMES, bindings.TensorType),
        (schema.OPTIONS[1].fields["padding"].names, bindings.Padding),
        (schema.OPTIONS[1].fields["activation"].names, bindings.ActivationFunctionType),
        (schema.OPTIONS[14].fields["kernel_type"].names, bindings.LSTMKernelType),
        (schema.OPTIONS[77].fields["mode"].names, bindings.MirrorPadMode),
        (schema.DIMENSION.fields["format"].names, bindings.DimensionType),
    ],
)
def test_enums_have_the_bindings_values(ours, enum):
    assert dict(enumerate(ours)).items() <= names_in(enum).items()


def test_rows_are_named_after_operators():
    assert {name for name in (*CONVERTERS, *SUBGRAPH_OPTIONS) if name.isupper()} <= set(schema.OPERATOR_NAMES)


def test_the_manual_lists_every_row():
    manual = (Path(__file__).parents[3] / "docs/tflite.md").read_text()
    assert [name for name in CONVERTERS if not name.islower() and f"`{name}`" not in manual] == []
