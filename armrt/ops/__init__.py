"""Layers, for building a network and for running one alone.

On graph values, a function adds its layer to the graph, and arrays among its operands become constants.
On arrays alone, it runs now and returns arrays. Images are [batch, height, width, channels].

>>> armrt.ops.relu([-1.0, 2.0])  # doctest: +SKIP
array([0., 2.], dtype=float32)
"""

from armrt import layers as _layers
from armrt.ops._building import constant, custom, if_, while_
from armrt.ops._operation import public as _public
from armrt.ops._operation import split_count as _split_count
from armrt.ops._operation import unstack_count as _unstack_count

# Activations
linear = _public(_layers.linear)
relu = _public(_layers.relu)
clamp = _public(_layers.clamp)
leaky_relu = _public(_layers.leaky_relu)
prelu = _public(_layers.prelu)
elu = _public(_layers.elu)
gelu = _public(_layers.gelu)
hard_swish = _public(_layers.hard_swish)
sigmoid = _public(_layers.sigmoid)
tanh = _public(_layers.tanh)
softplus = _public(_layers.softplus)
square = _public(_layers.square)

# Unary
abs = _public(_layers.abs)
neg = _public(_layers.neg)
exp = _public(_layers.exp)
log = _public(_layers.log)
sqrt = _public(_layers.sqrt)
rsqrt = _public(_layers.rsqrt)
sin = _public(_layers.sin)
cos = _public(_layers.cos)
floor = _public(_layers.floor)
ceil = _public(_layers.ceil)
round = _public(_layers.round)
logical_not = _public(_layers.logical_not)

# Binary
add = _public(_layers.add)
sub = _public(_layers.sub)
mul = _public(_layers.mul)
div = _public(_layers.div)
floor_div = _public(_layers.floor_div)
mod = _public(_layers.mod)
power = _public(_layers.power)
minimum = _public(_layers.minimum)
maximum = _public(_layers.maximum)
squared_difference = _public(_layers.squared_difference)
equal = _public(_layers.equal)
not_equal = _public(_layers.not_equal)
less = _public(_layers.less)
less_equal = _public(_layers.less_equal)
greater = _public(_layers.greater)
greater_equal = _public(_layers.greater_equal)
logical_and = _public(_layers.logical_and)
logical_or = _public(_layers.logical_or)
select = _public(_layers.select)

# Convolutions, products and pools
conv2d = _public(_layers.conv, "conv2d", rank=4)
conv3d = _public(_layers.conv, "conv3d", rank=5)
depthwise_conv2d = _public(_layers.depthwise_conv, "depthwise_conv2d", rank=4)
conv_transpose2d = _public(_layers.conv_transpose, "conv_transpose2d", rank=4)
fully_connected = _public(_layers.fully_connected)
matmul = _public(_layers.matmul)
max_pool2d = _public(_layers.max_pool, "max_pool2d", rank=4)
max_pool3d = _public(_layers.max_pool, "max_pool3d", rank=5)
average_pool2d = _public(_layers.average_pool, "average_pool2d", rank=4)
average_pool3d = _public(_layers.average_pool, "average_pool3d", rank=5)
l2_pool2d = _public(_layers.l2_pool, "l2_pool2d", rank=4)
l2_pool3d = _public(_layers.l2_pool, "l2_pool3d", rank=5)

# Normalizations and reductions
batch_norm = _public(_layers.batch_norm)
instance_norm = _public(_layers.instance_norm)
l2_norm = _public(_layers.l2_norm)
local_response_norm = _public(_layers.local_response_norm)
layer_norm = _public(_layers.layer_norm)
softmax = _public(_layers.softmax)
log_softmax = _public(_layers.log_softmax)
reduce = _public(_layers.reduce)
arg_min = _public(_layers.arg_min)
arg_max = _public(_layers.arg_max)
top_k = _public(_layers.top_k)

# Data movement
reshape = _public(_layers.reshape)
transpose = _public(_layers.transpose)
concat = _public(_layers.concat)
split = _public(_layers.split, count=_split_count)
stack = _public(_layers.stack)
unstack = _public(_layers.unstack, count=_unstack_count)
slice = _public(_layers.slice)
strided_slice = _public(_layers.strided_slice)
pad = _public(_layers.pad)
tile = _public(_layers.tile)
broadcast_to = _public(_layers.broadcast_to)
reverse = _public(_layers.reverse)
gather = _public(_layers.gather)
gather_nd = _public(_layers.gather_nd)
scatter_nd = _public(_layers.scatter_nd)
channel_shuffle = _public(_layers.channel_shuffle)
space_to_batch = _public(_layers.space_to_batch)
batch_to_space = _public(_layers.batch_to_space)
space_to_depth = _public(_layers.space_to_depth)
depth_to_space = _public(_layers.depth_to_space)
resize = _public(_layers.resize)

# New tensors
fill = _public(_layers.fill)
arange = _public(_layers.arange)
shape = _public(_layers.shape)
rank = _public(_layers.rank)

# Conversions
cast = _public(_layers.cast)
quantize = _public(_layers.quantize)
dequantize = _public(_layers.dequantize)
fake_quantize = _public(_layers.fake_quantize)

# Whole stages
detection_postprocess = _public(_layers.detection_postprocess)
lstm = _public(_layers.lstm)

__all__ = [
    "abs",
    "add",
    "arange",
    "arg_max",
    "arg_min",
    "average_pool2d",
    "average_pool3d",
    "batch_norm",
    "batch_to_space",
    "broadcast_to",
    "cast",
    "ceil",
    "channel_shuffle",
    "clamp",
    "concat",
    "constant",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
    "cos",
    "custom",
    "depth_to_space",
    "depthwise_conv2d",
    "dequantize",
    "detection_postprocess",
    "div",
    "elu",
    "equal",
    "exp",
    "fake_quantize",
    "fill",
    "floor",
    "floor_div",
    "fully_connected",
    "gather",
    "gather_nd",
    "gelu",
    "greater",
    "greater_equal",
    "hard_swish",
    "if_",
    "instance_norm",
    "l2_norm",
    "l2_pool2d",
    "l2_pool3d",
    "layer_norm",
    "leaky_relu",
    "less",
    "less_equal",
    "linear",
    "local_response_norm",
    "log",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "lstm",
    "matmul",
    "max_pool2d",
    "max_pool3d",
    "maximum",
    "minimum",
    "mod",
    "mul",
    "neg",
    "not_equal",
    "pad",
    "power",
    "prelu",
    "quantize",
    "rank",
    "reduce",
    "relu",
    "reshape",
    "resize",
    "reverse",
    "round",
    "rsqrt",
    "scatter_nd",
    "select",
    "shape",
    "sigmoid",
    "sin",
    "slice",
    "softmax",
    "softplus",
    "space_to_batch",
    "space_to_depth",
    "split",
    "sqrt",
    "square",
    "squared_difference",
    "stack",
    "strided_slice",
    "sub",
    "tanh",
    "tile",
    "top_k",
    "transpose",
    "unstack",
    "while_",
]
