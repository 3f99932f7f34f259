"""The layers that `armrt.ops` offers, by their public names. Saved files call them by the same names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args, get_origin, get_type_hints

from numpy.typing import DTypeLike

from armrt import layers
from armrt._support.locks import cached_property
from armrt.errors import InputError, require
from armrt.ir.calls import Layer
from armrt.ir.graph import Value
from armrt.ir.scope import sizes_of
from armrt.ir.tensor import TensorType
from armrt.ir.walks import replace_leaves
from armrt.layers.parameters import Parameter

Arguments = Mapping[str, Any]

WRONG_KIND = (TypeError, ValueError, OverflowError)
"""What a layer raises for an option of the wrong kind, such as a stride of 1.5."""


class PublicLayer:
    """A layer that checks its arguments, as users and saved files may pass anything.

    `rank` is the rank that its first operand must have. A layer with a variable number of results has a `count`,
    which finds that number from the arguments.
    """

    def __init__(self, layer: Layer, rank: int | None = None, count: Callable[[Arguments], int] | None = None) -> None:
        self.layer, self._rank, self._count = layer, rank, count
        self.signature = inspect.signature(layer)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.layer, localns={"DTypeLike": DTypeLike})

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {name: Parameter(declared, self._hints[name]) for name, declared in self.signature.parameters.items()}

    @property
    def container(self) -> type | None:
        """`list` or `tuple` if the layer returns its results in one, and None if it has a single result."""
        container: type | None = get_origin(self._hints["return"])
        return container

    def result_count(self, arguments: Arguments) -> int:
        return self._count(arguments) if self._count else len(get_args(self._hints["return"])) or 1

    def public_signature(self) -> inspect.Signature:
        """The signature as users know it, in which a tensor is a graph value or an array."""
        results = ", ".join("..." if kind is ... else "Any" for kind in get_args(self._hints["return"]))
        return self.signature.replace(
            parameters=[parameter.public for parameter in self.parameters.values()],
            return_annotation=f"{self.container.__name__}[{results}]" if self.container else "Any",
        )

    def apply(self, **arguments: Any) -> Any:
        """Calls the layer. An option that was given as a graph value is replaced by its contents."""
        if self._rank is not None and arguments["x"].rank != self._rank:
            raise InputError(f"x must be [batch, {'depth, ' * (self._rank - 4)}height, width, channels]")
        try:
            for name, parameter in self.parameters.items():
                if name in arguments and not parameter.is_tensor:
                    arguments[name] = parameter.read(replace_leaves(arguments[name], _contents))
            return self.layer(**arguments)
        except WRONG_KIND as error:
            raise InputError(str(error)) from None


def _contents(leaf: Any) -> Any:
    if not isinstance(leaf, Value):
        return leaf
    if leaf.constant or leaf.dtype.kind != "i" or leaf.quant or leaf.rank > 2:
        return leaf.array().tolist()
    sizes = list(sizes_of(leaf))
    if leaf.rank == 2:
        return [sizes[row * int(leaf.shape[1]) :][: int(leaf.shape[1])] for row in range(leaf.shape[0])]
    return sizes if leaf.rank else sizes[0]


def _custom(name: str, function: Any, inputs: Sequence[Value], results: Any) -> tuple[Value, ...]:
    types = [TensorType(layers.integers(shape), layers.as_dtype(dtype)) for shape, dtype in results]
    return layers.custom(name, function, inputs, types)


def _split_count(arguments: Arguments) -> int:
    sizes = arguments["sizes"]
    require(not isinstance(sizes, Value), "the number of parts must be fixed; pass the sizes as a list")
    return sizes if isinstance(sizes, int) else len(sizes)


def _unstack_count(arguments: Arguments) -> int:
    shape, axis = arguments["x"].spec("").shape or (), arguments.get("axis", 0)
    count = shape[axis] if -len(shape) <= axis < len(shape) else None
    if count is None:
        raise InputError(
            "the size of the axis is not known until the model runs; use split, which is told the number of parts"
        )
    return int(count)


PUBLIC_LAYERS = {
    "linear": PublicLayer(layers.linear),
    "relu": PublicLayer(layers.relu),
    "clamp": PublicLayer(layers.clamp),
    "leaky_relu": PublicLayer(layers.leaky_relu),
    "prelu": PublicLayer(layers.prelu),
    "elu": PublicLayer(layers.elu),
    "gelu": PublicLayer(layers.gelu),
    "hard_swish": PublicLayer(layers.hard_swish),
    "sigmoid": PublicLayer(layers.sigmoid),
    "tanh": PublicLayer(layers.tanh),
    "softplus": PublicLayer(layers.softplus),
    "square": PublicLayer(layers.square),
    "abs": PublicLayer(layers.abs),
    "neg": PublicLayer(layers.neg),
    "exp": PublicLayer(layers.exp),
    "log": PublicLayer(layers.log),
    "sqrt": PublicLayer(layers.sqrt),
    "rsqrt": PublicLayer(layers.rsqrt),
    "sin": PublicLayer(layers.sin),
    "cos": PublicLayer(layers.cos),
    "floor": PublicLayer(layers.floor),
    "ceil": PublicLayer(layers.ceil),
    "round": PublicLayer(layers.round),
    "logical_not": PublicLayer(layers.logical_not),
    "add": PublicLayer(layers.add),
    "sub": PublicLayer(layers.sub),
    "mul": PublicLayer(layers.mul),
    "div": PublicLayer(layers.div),
    "floor_div": PublicLayer(layers.floor_div),
    "mod": PublicLayer(layers.mod),
    "power": PublicLayer(layers.power),
    "minimum": PublicLayer(layers.minimum),
    "maximum": PublicLayer(layers.maximum),
    "squared_difference": PublicLayer(layers.squared_difference),
    "equal": PublicLayer(layers.equal),
    "not_equal": PublicLayer(layers.not_equal),
    "less": PublicLayer(layers.less),
    "less_equal": PublicLayer(layers.less_equal),
    "greater": PublicLayer(layers.greater),
    "greater_equal": PublicLayer(layers.greater_equal),
    "logical_and": PublicLayer(layers.logical_and),
    "logical_or": PublicLayer(layers.logical_or),
    "select": PublicLayer(layers.select),
    "conv2d": PublicLayer(layers.conv, rank=4),
    "conv3d": PublicLayer(layers.conv, rank=5),
    "depthwise_conv2d": PublicLayer(layers.depthwise_conv, rank=4),
    "conv_transpose2d": PublicLayer(layers.conv_transpose, rank=4),
    "fully_connected": PublicLayer(layers.fully_connected),
    "matmul": PublicLayer(layers.matmul),
    "max_pool2d": PublicLayer(layers.max_pool, rank=4),
    "max_pool3d": PublicLayer(layers.max_pool, rank=5),
    "average_pool2d": PublicLayer(layers.average_pool, rank=4),
    "average_pool3d": PublicLayer(layers.average_pool, rank=5),
    "l2_pool2d": PublicLayer(layers.l2_pool, rank=4),
    "l2_pool3d": PublicLayer(layers.l2_pool, rank=5),
    "batch_norm": PublicLayer(layers.batch_norm),
    "instance_norm": PublicLayer(layers.instance_norm),
    "l2_norm": PublicLayer(layers.l2_norm),
    "local_response_norm": PublicLayer(layers.local_response_norm),
    "layer_norm": PublicLayer(layers.layer_norm),
    "softmax": PublicLayer(layers.softmax),
    "log_softmax": PublicLayer(layers.log_softmax),
    "reduce": PublicLayer(layers.reduce),
    "arg_min": PublicLayer(layers.arg_min),
    "arg_max": PublicLayer(layers.arg_max),
    "top_k": PublicLayer(layers.top_k),
    "reshape": PublicLayer(layers.reshape),
    "transpose": PublicLayer(layers.transpose),
    "concat": PublicLayer(layers.concat),
    "split": PublicLayer(layers.split, count=_split_count),
    "stack": PublicLayer(layers.stack),
    "unstack": PublicLayer(layers.unstack, count=_unstack_count),
    "slice": PublicLayer(layers.slice),
    "strided_slice": PublicLayer(layers.strided_slice),
    "pad": PublicLayer(layers.pad),
    "tile": PublicLayer(layers.tile),
    "broadcast_to": PublicLayer(layers.broadcast_to),
    "reverse": PublicLayer(layers.reverse),
    "gather": PublicLayer(layers.gather),
    "gather_nd": PublicLayer(layers.gather_nd),
    "scatter_nd": PublicLayer(layers.scatter_nd),
    "channel_shuffle": PublicLayer(layers.channel_shuffle),
    "space_to_batch": PublicLayer(layers.space_to_batch),
    "batch_to_space": PublicLayer(layers.batch_to_space),
    "space_to_depth": PublicLayer(layers.space_to_depth),
    "depth_to_space": PublicLayer(layers.depth_to_space),
    "resize": PublicLayer(layers.resize),
    "fill": PublicLayer(layers.fill),
    "arange": PublicLayer(layers.arange),
    "shape": PublicLayer(layers.shape),
    "rank": PublicLayer(layers.rank),
    "cast": PublicLayer(layers.cast),
    "quantize": PublicLayer(layers.quantize),
    "dequantize": PublicLayer(layers.dequantize),
    "fake_quantize": PublicLayer(layers.fake_quantize),
    "detection_postprocess": PublicLayer(layers.detection_postprocess),
    "lstm": PublicLayer(layers.lstm),
    "if_": PublicLayer(layers.branch, count=lambda arguments: len(arguments["then"].outputs)),
    "while_": PublicLayer(layers.loop, count=lambda arguments: len(arguments["body"].outputs)),
    "custom": PublicLayer(_custom, count=lambda arguments: len(arguments["results"])),
}
