"""Matches a file's operators with converters: what is refused, and what each converter is called with."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Iterator, Sequence

from armrt._support.records import NamedTuple
from armrt.errors import ModelError
from armrt.formats.network import CustomOps
from armrt.formats.tflite.converters import CONVERTERS
from armrt.formats.tflite.file import ABSENT, File, Operator, Subgraph
from armrt.formats.tflite.flatbuffer import Record
from armrt.formats.tflite.tensors import refusal
from armrt.ir.tensor import FLOAT32, INT8, UINT8, Spec

SUBGRAPH_OPTIONS = {
    "CALL_ONCE": ("init_subgraph_index",),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}
_STRUCTURAL = {*SUBGRAPH_OPTIONS, "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
_STATE_INPUTS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
    "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8),
    "LSTM": (18, 19),
    "RNN": (4,),
    "SVDF": (4,),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (4,),
}
_CUSTOM_CONVERTERS = {"Convolution2DTransposeBias", "TFLite_Detection_PostProcess"}

COMPLEX_READERS = {"COMPLEX_ABS", "IMAG", "REAL"}
PART_BY_PART = {
    *("ADD", "CONCATENATION", "EXPAND_DIMS", "GATHER", "PACK", "PAD", "RESHAPE", "SLICE", "SPLIT", "SPLIT_V"),
    *("SQUEEZE", "STRIDED_SLICE", "SUB", "TRANSPOSE", "UNPACK"),
}
"""Operators that treat real and imaginary parts apart and alike."""
_ON_COMPLEX = {*COMPLEX_READERS, *PART_BY_PART, "CAST", "RFFT2D"}

_COPYING = {
    *("BROADCAST_TO", "DEPTH_TO_SPACE", "EXPAND_DIMS", "GATHER", "GATHER_ND", "RESHAPE", "REVERSE_V2", "SLICE"),
    *("SPACE_TO_DEPTH", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK"),
}
SCALE_FREE = {*_COPYING, "BITCAST", "CAST", "RANK", "SHAPE"}
"""Operators that take no notice of scales, so that faulty ones do no harm."""

_WEIGHTED = ("CONV_2D", "EMBEDDING_LOOKUP", "FULLY_CONNECTED", "LSTM", "RNN", "SVDF")  # suffixes of operators' names


def operand_type(name: str, place: int, declared: Spec, output: Spec) -> Spec | None:
    """The type under which LiteRT reads the bytes of an operator's input, where it is not the declared one."""
    if name in _COPYING and place == 0 and declared.dtype == output.dtype and declared.quant != output.quant:
        is_per_axis = any(quant and quant.axis is not None for quant in (declared.quant, output.quant))
        return None if is_per_axis else Spec(declared.name, declared.shape, declared.dtype, output.quant)
    is_hybrid = place > 0 and declared.dtype == UINT8 and output.dtype == FLOAT32 and name.endswith(_WEIGHTED)
    if is_hybrid and declared.quant and not declared.quant.zero_point.any():
        # The first dynamic-range files predate the int8 type.
        return Spec(declared.name, declared.shape, INT8, declared.quant)
    return None


class Parameters(NamedTuple):
    """What a converter takes."""

    required_inputs: int
    most_inputs: float
    rest_may_be_absent: bool
    keywords: frozenset[str]
    required_keywords: frozenset[str]


def state_inputs(name: str, input_count: int) -> Sequence[int]:
    """The places of the inputs that an operator updates."""
    if (name, input_count) == ("LSTM", 5):  # the basic kernel
        return 1, 4
    return [place for place in _STATE_INPUTS.get(name, ()) if place < input_count]


@functools.cache
def parameters_of(name: str) -> Parameters:
    listed = inspect.signature(CONVERTERS[name]).parameters.values()
    inputs = [x for x in listed if x.kind == x.POSITIONAL_OR_KEYWORD]
    rest = [x for x in listed if x.kind == x.VAR_POSITIONAL]
    keywords = [x for x in listed if x.kind == x.KEYWORD_ONLY]
    return Parameters(
        required_inputs=sum(x.default is x.empty for x in inputs),
        most_inputs=math.inf if rest else len(inputs),
        rest_may_be_absent=all("None" in x.annotation for x in rest),
        keywords=frozenset(x.name for x in keywords),
        required_keywords=frozenset(x.name for x in keywords if x.default is x.empty),
    )


def _is_geometry(option: str) -> bool:
    return option.startswith(("padding", "stride_", "dilation_"))


def _window(options: Record) -> Record:
    axes = [axis for axis in "dhw" if f"stride_{axis}" in options]
    return {
        "padding": options["padding"].lower(),
        "strides": [options[f"stride_{axis}"] for axis in axes],
        "dilations": [options.get(f"dilation_{axis}", 1) for axis in axes],
    }


def keywords_for(operator: Operator, context: Record) -> Record:
    """What its converter takes, of an operator's options and of `context`. Also checks the inputs."""
    parameters, inputs = parameters_of(operator.name), operator.inputs
    needed = inputs[: parameters.required_inputs] if parameters.rest_may_be_absent else inputs
    if not parameters.required_inputs <= len(inputs) <= parameters.most_inputs or ABSENT in needed:
        raise ModelError(f"a {operator.name} operator cannot have the inputs {list(inputs)}")
    offered = {**operator.options, **context}
    if "padding" in offered:
        offered["window"] = _window(offered)
    if parameters.required_keywords - offered.keys():
        raise ModelError(f"a {operator.name} operator lacks its options")
    return {name: value for name, value in offered.items() if name in parameters.keywords}


def _refused_options(operator: Operator) -> Iterator[str]:
    taken = parameters_of(operator.name).keywords if operator.name not in _STRUCTURAL else operator.default_options
    for name, value in operator.options.items():
        if name in taken or ("window" in taken and _is_geometry(name)):
            if name != "shared_name" and isinstance(value, str) and value.startswith(("#", "SIGN_BIT")):
                yield f"{operator.name} with {name}={value}"
        elif value != operator.default_options.get(name):
            yield f"{operator.name} with the option {name}"


def _refused_tensors(operator: Operator, subgraph: Subgraph, custom_ops: CustomOps) -> Iterator[str]:
    name = operator.name
    tensors = [subgraph.tensors[index] for index in (*operator.inputs, *operator.outputs) if index != ABSENT]
    yield from filter(None, map(refusal, tensors))
    if any(tensor.type == "COMPLEX64" for tensor in tensors) and (name not in _ON_COMPLEX or name in custom_ops):
        yield f"{name} on complex numbers"


def _refused_operator(operator: Operator, custom_ops: CustomOps) -> Iterator[str]:
    name = operator.name
    if name in custom_ops:
        return
    if name in _CUSTOM_CONVERTERS if operator.is_custom else name in _STRUCTURAL or name in CONVERTERS:
        yield from _refused_options(operator)
    else:
        yield name


class Missing(NamedTuple):
    operators: set[str]
    """Operators and their options. A function in `custom_ops` can stand in for these."""
    tensors: set[str]


def missing(file: File, root: int, custom_ops: CustomOps) -> Missing:
    """All that armrt does not offer and that a subgraph needs, itself or through those that it calls."""
    found = Missing(set(), set())
    reached = [root]
    for index in reached:
        subgraph = file.subgraphs[index]
        for tensor in (subgraph.tensors[i] for i in (*subgraph.inputs, *subgraph.outputs)):
            if problem := "complex inputs and outputs" if tensor.type == "COMPLEX64" else refusal(tensor):
                found.tensors.add(problem)
        for operator in subgraph.operators:
            found.tensors.update(_refused_tensors(operator, subgraph, custom_ops))
            found.operators.update(_refused_operator(operator, custom_ops))
            called = {operator.options.get(option, root) for option in SUBGRAPH_OPTIONS.get(operator.name, ())}
            reached += [i for i in called if i not in reached and 0 <= i < len(file.subgraphs)]
    return found
