"""Layers: functions on graph values, composed from primitives. `armrt.ops` is their public form.

Arithmetic on float or quantized operands gives float32, and `quantize` after it is the requantization.
Layers that only move elements keep their type. Axes may count from the end.
This package may import `ir` and what lies below it.
"""

from armrt._support.lazy import exports

# Type checkers read the same names in __init__.pyi.
NAMES = {
    "activations": (
        "clamp elu gelu hard_sigmoid hard_swish leaky_relu linear prelu relu sigmoid silu softplus square tanh"
    ),
    "arithmetic": (
        "abs add ceil cos div equal exp floor floor_div greater greater_equal less less_equal log "
        "logical_and logical_not logical_or maximum minimum mod mul neg not_equal power round rsqrt "
        "select sign sin sqrt squared_difference sub"
    ),
    "blocks": "batch_to_space channel_shuffle depth_to_space space_to_batch space_to_depth",
    "blockwise": "BlockWeights block_dequantize block_gather block_matmul blocks_behind dequantize_blocks",
    "control": "branch custom loop scan trace try_custom",
    "conversion": "as_dtype cast dequantize fake_quantize quantize with_quant",
    "creation": "arange fill range_between rank shape",
    "detection": "detection_postprocess just_below non_max_suppression",
    "fourier": "complex_abs rfft",
    "indexing": "argwhere gather gather_elements gather_nd one_hot scatter_elements scatter_nd true_indices",
    "maps": "map_layer predicate",
    "movement": (
        "broadcast_to concat concat_weights expand_dims move_axis reshape scalar_like squeeze stack tile transpose"
    ),
    "normalization": "batch_norm group_norm instance_norm l2_norm layer_norm local_response_norm rms_norm",
    "operands": "axes_of axis_of integers stored_values",
    "padding": "pad",
    "products": "fully_connected matmul",
    "recurrent": "lstm",
    "reduction": "arg_max arg_min arg_reduce cumsum log_softmax reduce softmax top_k",
    "resampling": "ROUNDING_SHIFTS resize sampling",
    "slicing": "reverse slice slice_axis split strided_slice subscript unstack",
    "window": ("Padding average_pool conv conv_transpose depthwise_conv l2_pool max_pool split_padding window_pads"),
}
__getattr__ = exports(__name__, NAMES)
