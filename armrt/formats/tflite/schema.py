"""The parts of the TFLite schema that armrt reads. A test holds them to LiteRT's own bindings."""

from __future__ import annotations

from collections.abc import Sequence

from armrt.formats.tflite.flatbuffer import (
    Bytes,
    Enum,
    Field,
    NumberArray,
    Numbers,
    Record,
    Scalar,
    Table,
    Tables,
    Text,
    Union,
)

OPERATOR_NAMES = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC
    LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH
    SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE
    TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK
    LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL
    FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND
    HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE
    STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE
    STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT
    STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE
    STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
""".split()  # noqa: SIM905 - a list would take a line a name

TYPE_NAMES = """
    FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 UINT64 RESOURCE VARIANT
    UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2
""".split()  # noqa: SIM905

_BOOL, _BYTE, _INT, _INDEX, _OFFSET, _FLOAT = map(Scalar, "?BiIQf")
_ONE = Scalar("i", 1)
_INTS, _TEXT, _BYTES = Numbers("i"), Text(), Bytes()
_PADDING = Enum("SAME", "VALID")
_ACTIVATION = Enum("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")


class Options(Table):
    """An operator's options.

    Those declared as None cannot change a result here: they repeat what the tensors' own types and
    shapes say, or choose among LiteRT's ways of rounding. One from a newer schema might, so it is
    reported under its number, for the loader to refuse.
    """

    def note_newer_fields(self, record: Record, slots: Sequence[int]) -> None:
        record.update({f"#{slot}": True for slot in slots})


_WINDOW: dict[str, Field] = {"padding": _PADDING, "stride_w": _INT, "stride_h": _INT}
_FUSED = {"activation": _ACTIVATION}
_DILATED = {"dilation_w": _ONE, "dilation_h": _ONE}
_LSTM: dict[str, Field] = {**_FUSED, "cell_clip": _FLOAT, "proj_clip": _FLOAT}
_HYBRID = {"asymmetric_quantize_inputs": None}

OPTIONS = {
    1: Options(**_WINDOW, **_FUSED, **_DILATED, quantized_bias_type=None),
    2: Options(**_WINDOW, depth_multiplier=None, **_FUSED, **_DILATED),
    5: Options(**_WINDOW, filter_width=_INT, filter_height=_INT, **_FUSED),
    6: Options(rank=_INT, **_FUSED, **_HYBRID),
    7: Options(**_FUSED, **_HYBRID),
    8: Options(
        **_FUSED,
        weights_format=_BYTE,
        keep_num_dims=_BOOL,
        **_HYBRID,
        quantized_bias_type=None,
        quant_spec=Numbers("B"),
    ),
    9: Options(beta=_FLOAT),
    10: Options(axis=_INT, **_FUSED),
    11: Options(**_FUSED, pot_scale_int16=None),
    12: Options(**_FUSED),
    13: Options(radius=_INT, bias=_FLOAT, alpha=_FLOAT, beta=_FLOAT),
    14: Options(**_LSTM, kernel_type=Enum("FULL", "BASIC"), **_HYBRID),
    15: Options(new_height=None, new_width=None, align_corners=_BOOL, half_pixel_centers=_BOOL),
    17: Options(new_shape=_INTS),
    19: Options(block_size=_INT),
    21: Options(**_FUSED),
    23: Options(axis=_INT, batch_dims=_INT),
    27: Options(keep_dims=_BOOL),
    28: Options(**_FUSED, pot_scale_int16=None),
    29: Options(**_FUSED),
    30: Options(squeeze_dims=_INTS),
    31: Options(time_major=_BOOL, **_FUSED, **_HYBRID),
    32: Options(
        begin_mask=_INT, end_mask=_INT, ellipsis_mask=_INT, new_axis_mask=_INT, shrink_axis_mask=_INT, offset=_BOOL
    ),
    35: Options(num_splits=None),
    37: Options(in_data_type=None, out_data_type=None),
    40: Options(output_type=None),
    49: Options(**_WINDOW, **_FUSED, quantized_bias_type=None),
    50: Options(validate_indices=None),
    55: Options(out_type=None),
    57: Options(output_type=None),
    58: Options(min=_FLOAT, max=_FLOAT, num_bits=_INT, narrow_range=_BOOL),
    59: Options(values_count=None, axis=_INT),
    61: Options(axis=_INT),
    64: Options(num=None, axis=_INT),
    69: Options(**_LSTM, merge_outputs=_BOOL, time_major=Scalar("?", True), **_HYBRID),
    70: Options(time_major=_BOOL, **_FUSED, merge_outputs=_BOOL, **_HYBRID),
    71: Options(**_LSTM, time_major=_BOOL, **_HYBRID, diagonal_recurrent_tensors=_BOOL),
    74: Options(align_corners=_BOOL, half_pixel_centers=_BOOL),
    75: Options(alpha=_FLOAT),
    77: Options(mode=Enum("REFLECT", "SYMMETRIC")),
    79: Options(num_splits=None),
    87: Options(seq_dim=_INT, batch_dim=_INT),
    92: Options(then_subgraph_index=_INT, else_subgraph_index=_INT),
    93: Options(cond_subgraph_index=_INT, body_subgraph_index=_INT),
    94: Options(block_size=_INT),
    101: Options(adj_x=_BOOL, adj_y=_BOOL, **_HYBRID),
    102: Options(exclusive=_BOOL, reverse=_BOOL),
    103: Options(init_subgraph_index=_INT),
    106: Options(padding=_PADDING, stride_d=_INT, stride_w=_INT, stride_h=_INT, **_FUSED, dilation_d=_ONE, **_DILATED),
    111: Options(container=_TEXT, shared_name=_TEXT),
    115: Options(boundaries=Numbers("f")),
    116: Options(approximate=_BOOL),
}

OPTIONS_2 = {
    21: Options(
        name=None,
        decomposition_subgraph_index=_INT,
        composite_attributes=None,
        composite_attributes_format=None,
        version=None,
    )
}

BLOCKWISE = Table(scales=_INT, zero_points=_INT, block_size=_INT, block_shape=_INTS)

QUANTIZATION = Table(
    min=None,
    max=None,
    scale=NumberArray("<f4"),
    zero_point=NumberArray("<i8"),
    details_type=Enum("NONE", "custom", "block-wise", "multi-axis"),
    details=Union({"block-wise": BLOCKWISE}),
    quantized_dimension=_INT,
)

_SPARSE_INDICES = Union({key: Table(values=NumberArray(dtype)) for key, dtype in enumerate(("<i4", "<u2", "u1"), 1)})

DIMENSION = Table(
    format=Enum("DENSE", "SPARSE_CSR"),
    dense_size=_INT,
    array_segments_type=_BYTE,
    array_segments=_SPARSE_INDICES,
    array_indices_type=_BYTE,
    array_indices=_SPARSE_INDICES,
)

SPARSITY = Table(traversal_order=_INTS, block_map=_INTS, dim_metadata=Tables(DIMENSION))

TENSOR = Table(
    shape=_INTS,
    type=Enum(*TYPE_NAMES),
    buffer=_INDEX,
    name=_TEXT,
    quantization=QUANTIZATION,
    is_variable=_BOOL,
    sparsity=SPARSITY,
    shape_signature=_INTS,
    has_rank=_BOOL,
    variant_tensors=None,
    external_buffer=_INDEX,
)

OPERATOR = Table(
    opcode_index=_INDEX,
    inputs=_INTS,
    outputs=_INTS,
    builtin_options_type=_BYTE,
    builtin_options=Union(OPTIONS),
    custom_options=_BYTES,
    custom_options_format=None,
    mutating_variable_inputs=None,
    intermediates=_INTS,
    large_custom_options_offset=_OFFSET,
    large_custom_options_size=_OFFSET,
    builtin_options2_type=_BYTE,
    builtin_options2=Union(OPTIONS_2),
)

OPERATOR_CODE = Table(deprecated_builtin_code=Scalar("b"), custom_code=_TEXT, version=None, builtin_code=_INT)
SUBGRAPH = Table(tensors=Tables(TENSOR), inputs=_INTS, outputs=_INTS, operators=Tables(OPERATOR), name=_TEXT)
BUFFER = Table(data=_BYTES, offset=_OFFSET, size=_OFFSET)
EXTERNAL_GROUP = Table(name=_TEXT)
EXTERNAL_BUFFER = Table(id=_INDEX, group=_INDEX, offset=_OFFSET, length=_OFFSET, packing=_TEXT)
METADATA = Table(name=_TEXT, buffer=_INDEX)
TENSOR_MAP = Table(name=_TEXT, tensor_index=_INDEX)

SIGNATURE = Table(
    inputs=Tables(TENSOR_MAP),
    outputs=Tables(TENSOR_MAP),
    signature_key=_TEXT,
    deprecated_tag=None,
    subgraph_index=_INDEX,
)

MODEL = Table(
    version=_INDEX,
    operator_codes=Tables(OPERATOR_CODE),
    subgraphs=Tables(SUBGRAPH),
    description=_TEXT,
    buffers=Tables(BUFFER),
    metadata_buffer=None,
    metadata=Tables(METADATA),
    signature_defs=Tables(SIGNATURE),
    external_buffer_groups=Tables(EXTERNAL_GROUP),
    external_buffers=Tables(EXTERNAL_BUFFER),
)
