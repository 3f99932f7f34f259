"""Writes small TFLite models, through LiteRT's own schema bindings, and runs them on LiteRT.

x, y = feed(np.ones((1, 4), "float32")), Tensor("float32")
model = write(Operator("SOFTMAX", [x], [y], beta=1.0))
(expected,) = litert(model)(x.sample)
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_SHARED_OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}


@dataclass(eq=False)
class Tensor:
    """`dtype` is the schema's name for it, in either case. A -1 in `shape` is a dynamic dimension."""

    dtype: str = "float32"
    shape: tuple = ()
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    name: str | None = None
    data: np.ndarray | None = None
    """A constant's contents."""
    sample: np.ndarray | None = None
    """What to feed an input."""
    fields: dict | None = None
    """Any other fields of the schema's table, such as {"isVariable": True}."""


def feed(sample, *quant, **details):
    """An input, of the type of a sample of it."""
    sample = np.asarray(sample)
    return Tensor(sample.dtype.name, details.pop("shape", sample.shape), *quant, sample=sample, **details)


def const(data, *quant, **details):
    """A constant. Python's integers and floats become int32 and float32."""
    if not isinstance(data, np.ndarray | np.generic):
        data = np.asarray(data)
        data = data.astype({"i": "int32", "f": "float32"}.get(data.dtype.kind, data.dtype))
    return Tensor(data.dtype.name, data.shape, *quant, data=data, **details)


def variable(dtype, shape, *quant, **details):
    return Tensor(dtype, shape, *quant, fields={"isVariable": True}, **details)


class Operator:
    """An input is a `Tensor`, None if absent, or a constant's data. Options go by the schema's names.

    A name that the schema lacks makes a custom operator, whose options are the bytes `custom`.
    """

    def __init__(self, name, inputs, outputs, *, intermediates=(), custom=b"", **options):
        self.name, self.outputs, self.intermediates = name, outputs, intermediates
        self.inputs = [x if x is None or isinstance(x, Tensor) else const(x) for x in inputs]
        self.custom, self.options = custom, options


class Subgraph:
    """By default the inputs are the tensors with a sample, and the outputs those of the last operator."""

    def __init__(self, *operators, inputs=None, outputs=None):
        self.operators = operators
        used = dict.fromkeys(x for op in operators for x in (*op.inputs, *op.outputs, *op.intermediates) if x)
        self.inputs = [x for x in used if x.sample is not None] if inputs is None else inputs
        self.outputs = operators[-1].outputs if outputs is None else outputs
        self.tensors = list(dict.fromkeys([*self.inputs, *used, *self.outputs]))

    @property
    def samples(self):
        return [x.sample for x in self.inputs]

    def indices(self, tensors):
        return [-1 if x is None else self.tensors.index(x) for x in tensors]


def record(table, **fields):
    """One of the schema's tables, with fields named as in its bindings or in snake case."""
    made = getattr(schema, f"{table}T")()
    names = {name.lower(): name for name in vars(made)}
    for name, value in fields.items():
        setattr(made, names[name.replace("_", "").lower()], value)
    return made


def _buffer(model, data):
    model.buffers.append(record("Buffer", data=np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def _tensor(model, tensor, index):
    made = record(
        "Tensor",
        name=f"t{index}" if tensor.name is None else tensor.name,
        type=getattr(schema.TensorType, tensor.dtype.upper()),
        shape=[1 if size == -1 else size for size in tensor.shape],
        shape_signature=list(tensor.shape) if -1 in tensor.shape else None,
        buffer=0 if tensor.data is None else _buffer(model, tensor.data.tobytes()),
    )
    if tensor.scale is not None:
        scales = np.atleast_1d(tensor.scale).astype(np.float32)
        zero_points = np.broadcast_to(tensor.zero_point, scales.shape).astype(np.int64)
        made.quantization = record(
            "QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=tensor.axis
        )
    vars(made).update(tensor.fields or {})
    return made


def _operator(model, subgraph, operator):
    code = getattr(schema.BuiltinOperator, operator.name, schema.BuiltinOperator.CUSTOM)
    model.operatorCodes.append(record("OperatorCode", builtin_code=code, deprecated_builtin_code=min(code, 127)))
    model.operatorCodes[-1].version = 2 if operator.name == "BROADCAST_TO" else 1  # LiteRT has no version 1 of it
    made = record("Operator", opcode_index=len(model.operatorCodes) - 1)
    for part in ("inputs", "outputs", "intermediates"):
        setattr(made, part, subgraph.indices(getattr(operator, part)))
    if code == schema.BuiltinOperator.CUSTOM:
        model.operatorCodes[-1].customCode, made.customOptions = operator.name, list(operator.custom)
    elif operator.options:
        stem = next((stem for stem, names in _SHARED_OPTIONS.items() if operator.name in names.split()), operator.name)
        wanted = f"{stem.replace('_', '')}options".lower()
        for union, field in ((schema.BuiltinOptions, "builtinOptions"), (schema.BuiltinOptions2, "builtinOptions2")):
            for table in (name for name in vars(union) if name.lower() == wanted):
                setattr(made, f"{field}Type", getattr(union, table))
                setattr(made, field, record(table, **operator.options))
    return made


def _signature(key, index, subgraph, inputs, outputs):
    def named(tensors):
        return [record("TensorMap", name=name, tensor_index=subgraph.tensors.index(x)) for name, x in tensors.items()]

    return record("SignatureDef", signature_key=key, subgraph_index=index, inputs=named(inputs), outputs=named(outputs))


def write(*subgraphs, signatures=None, metadata=None, edit=None):
    """The bytes of a model. A lone `Operator` stands for a subgraph.

    `signatures` maps a key to (subgraph index, inputs by name, outputs by name), and `metadata` a name
    to bytes. `edit` may change the schema's model object before it is packed.
    """
    subgraphs = [x if isinstance(x, Subgraph) else Subgraph(x) for x in subgraphs]
    model = record("Model", version=3, buffers=[record("Buffer")], operator_codes=[])
    model.subgraphs = [
        record(
            "SubGraph",
            tensors=[_tensor(model, tensor, index) for index, tensor in enumerate(subgraph.tensors)],
            inputs=subgraph.indices(subgraph.inputs),
            outputs=subgraph.indices(subgraph.outputs),
            operators=[_operator(model, subgraph, operator) for operator in subgraph.operators],
        )
        for subgraph in subgraphs
    ]
    model.signatureDefs = [_signature(key, i, subgraphs[i], *ends) for key, (i, *ends) in (signatures or {}).items()]
    model.metadata = [record("Metadata", name=name, buffer=_buffer(model, x)) for name, x in (metadata or {}).items()]
    if edit:
        edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def litert(model, kernels="BUILTIN_REF"):
    """A function from input arrays to a list of outputs. State lasts from call to call."""
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType[kernels])
    interpreter.allocate_tensors()

    def run(*arrays):
        for detail, array in zip(interpreter.get_input_details(), arrays, strict=True):
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(detail["index"], array.shape)
                interpreter.allocate_tensors()
        for detail, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    return run
