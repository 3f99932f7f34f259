"""What ordinary files hold, and what faulty ones do."""

import io
import itertools
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import armrt
from armrt.formats.reading import read_network
from armrt.runtime.source import Source
from support.building import on_each_backend
from support.closeness import assert_close
from support.tflite_cases import check, load
from support.tflite_writer import Operator, Subgraph, Tensor, const, feed, litert, record, write

X = np.float32([[1, -2, 3, 0.5]])
WEIGHTS = np.arange(400, dtype="float32").reshape(100, 4)


def dense(weights=WEIGHTS, x=None, y=None, **options):
    return Operator("FULLY_CONNECTED", [x or feed(X), weights, None], [y or Tensor()], **options)


def quantized_dense(weights_scale=0.5, **details):
    weights = const(np.ones((3, 4), "int8"), weights_scale, name="kernel", **details)
    return dense(weights, feed(X.astype("int8"), 1.0), Tensor("int8", (), 1.0))


def test_an_opcode_only_in_the_deprecated_field():
    file = write(dense(), edit=lambda model: setattr(model.operatorCodes[0], "builtinCode", 0))
    assert_close(load(file)(X), X @ WEIGHTS.T)


def test_large_constants_are_views_of_the_file():
    source = Source(write(dense()))
    weights = read_network(source, None, {}).tensors["t1"].array()
    assert np.shares_memory(weights, np.frombuffer(source.data, np.uint8))


@on_each_backend
@pytest.mark.parametrize("offset", [4000, 4001])
def test_data_behind_the_flatbuffer_aligned_or_not(offset, backend):
    def move(model):
        model.buffers[1] = record("Buffer", offset=offset, size=WEIGHTS.nbytes)

    file = write(dense(), edit=move).ljust(offset) + WEIGHTS.tobytes()
    assert_close(load(file, backend)(X), X @ WEIGHTS.T)


@on_each_backend
def test_dynamic_dimensions_follow_each_call(backend):
    x, y = feed(np.ones((1, 3, 4), "float32"), shape=(-1, 3, 4)), Tensor("float32", (-1, 12))
    shape, batch, wanted = (Tensor("int32") for _ in range(3))
    steps = Operator("SHAPE", [x], [shape], out_type=2), Operator("GATHER", [shape, [0]], [batch], axis=0)
    steps += Operator("CONCATENATION", [batch, [12]], [wanted], axis=0), Operator("RESHAPE", [x, wanted], [y])
    model = load(write(Subgraph(*steps)), backend)
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((None, 3, 4), (None, 12))
    for count in (1, 2):
        numbers = np.arange(12 * count, dtype="float32")
        assert_close(model(numbers.reshape(count, 3, 4)), numbers.reshape(count, 12))


def test_a_fixed_batch_can_be_overridden():
    file, batch = write(dense()), np.tile(X, (3, 1))
    assert_close(load(file, shapes=[(3, 4)])(batch), *litert(file)(batch))


def test_tensors_with_empty_or_shared_names_get_their_own():
    x, doubled, y = feed(X, name=""), Tensor(name="same"), Tensor(name="same")
    file = write(Subgraph(Operator("ADD", [x, x], [doubled]), Operator("NEG", [doubled], [y]), outputs=[y, y]))
    assert list(load(file).run({"tensor_0": X})) == ["same_2", "same_2_1"]
    assert_close(load(file, outputs="same")(X), 2 * X)


@on_each_backend
def test_half_precision_weights(backend):
    weights = Tensor("float32", WEIGHTS.shape)
    check(Subgraph(Operator("DEQUANTIZE", [WEIGHTS.astype("float16")], [weights]), dense(weights)), backend=backend)


@on_each_backend
def test_four_bit_weights(backend):
    packed = np.random.default_rng(0).integers(0, 256, 6).astype("uint8")
    weights = Tensor("int4", (3, 4), 0.5, data=packed)
    check(dense(weights, feed(X.astype("int8"), 1.0), Tensor("int8", (), 0.25)), backend=backend)


@on_each_backend
def test_old_dynamic_range_weights_are_signed_though_typed_uint8(backend):
    weights = const(np.int8([[-127, 5, 90, -3], [1, 2, -3, 127]]).view("uint8"), 0.5)
    check(dense(weights), backend=backend, tolerance=0.03)


@on_each_backend
@pytest.mark.parametrize("quant", [(), (0.3, 9), (0.0, 0)])
def test_moving_elements_keeps_their_integers_whatever_the_output_declares(quant, backend):
    x = feed(np.uint8([[1, 200], [7, 90]]), 0.5, 100)
    check(Operator("TRANSPOSE", [x, [1, 0]], [Tensor("uint8", (), *quant)]), backend=backend, steps=0)


def sparse(matrix, block, by_columns):
    """Compressed rows, or columns, of blocks."""
    (rows, columns), (height, width) = matrix.shape, block
    blocks = matrix.reshape(rows // height, height, columns // width, width).swapaxes(1, 2)
    blocks = blocks.swapaxes(0, 1) if by_columns else blocks
    kept = blocks.any(axis=(2, 3))
    compressed = record(
        "DimensionMetadata",
        format=1,
        array_segments_type=1,
        array_segments=record("Int32Vector", values=[0, *kept.sum(axis=1).cumsum().tolist()]),
        array_indices_type=3,
        array_indices=record("Uint8Vector", values=kept.nonzero()[1].tolist()),
    )
    first, *inner = (record("DimensionMetadata", dense_size=size) for size in (len(blocks), *block))
    order = [1, 0, 2, 3] if by_columns else [0, 1, 2, 3]
    layout = record(
        "SparsityParameters", traversal_order=order, block_map=[0, 1], dim_metadata=[first, compressed, *inner]
    )
    return Tensor("float32", matrix.shape, data=blocks[kept], fields={"sparsity": layout})


def sparse_model(block=(1, 2), by_columns=False):
    weights = Tensor("float32", WEIGHTS.shape)
    return Subgraph(
        Operator("DENSIFY", [sparse(WEIGHTS * (WEIGHTS % 19 < 3), block, by_columns)], [weights]), dense(weights)
    )


@on_each_backend
@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 2)])
@pytest.mark.parametrize("by_columns", [False, True])
def test_sparse_weights(block, by_columns, backend):
    check(sparse_model(block, by_columns), backend=backend)


def test_a_bias_is_read_by_its_integers_whatever_its_scales_say():
    for scale, axis in ((0.0, 0), ([0.5, 1, 2], 3)):
        operator = quantized_dense([0.5, 1, 2])
        operator.inputs[2] = const(np.int32([4, 4, 4]), scale, 0, axis)
        assert load(write(operator))(X.astype("int8")).tolist() == [[3, 6, 12]]


def test_a_faulty_scale_that_is_not_used_does_no_harm():
    assert load(write(Operator("CAST", [feed(np.uint8([7]), 0.0)], [Tensor()])))(np.uint8([7])) == 7


@pytest.mark.parametrize(
    ("scale", "details"),
    [
        *((scale, {}) for scale in (0.0, -1.0, np.inf, np.nan, [1, -1, 1], [1, 1])),
        ([1, 1, 1], {"axis": 2}),
        ([1, 1, 1], {"axis": -2}),
        (1.0, {"zero_point": 300}),
    ],
)
def test_a_faulty_quantization_names_its_tensor(scale, details):
    with pytest.raises(armrt.ModelError, match="tensor 'kernel' has"):
        load(write(quantized_dense(scale, **details)))


def test_one_error_lists_all_that_is_missing():
    x, y, z, text = feed(X), Tensor(), Tensor(), Tensor("string")
    called = Subgraph(Operator("LSH_PROJECTION", [z], [Tensor()]), inputs=[z])
    main = Subgraph(
        Operator("FlexErf", [x], [y]),
        Operator("Mystery", [y], [text]),
        Operator("STABLEHLO_COMPOSITE", [y], [Tensor()], decomposition_subgraph_index=1),
        dense(x=y, weights_format=1, fused_activation_function=5),
    )
    expected = [
        "FULLY_CONNECTED with activation=SIGN_BIT",
        "FULLY_CONNECTED with the option weights_format",
        *("FlexErf", "LSH_PROJECTION", "Mystery", "STRING tensors"),
    ]
    file = write(main, called)
    with pytest.raises(armrt.UnsupportedError, match=f"{', '.join(expected)}.*SELECT_TF_OPS") as refusal:
        load(file)
    assert "custom_ops" not in str(refusal.value)  # no function could take the strings


def test_a_function_is_advised_where_only_operators_are_missing():
    with pytest.raises(armrt.UnsupportedError, match=r"offer: Mystery\..*custom_ops"):
        load(write(Operator("Mystery", [feed(X)], [Tensor()])))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"quantization": record("QuantizationParameters", details_type=2)}, "block-wise quantization"),
    ],
)
def test_newer_storage_is_refused_by_name(fields, message):
    with pytest.raises(armrt.UnsupportedError, match=message):
        load(write(quantized_dense(fields=fields)))


def test_an_option_from_a_newer_schema_is_refused():
    def lengthen(model):  # the pool's table has more fields than the one that ADD's key stands for
        model.subgraphs[0].operators[0].builtinOptions = record("Pool2DOptions", stride_h=2)

    with pytest.raises(armrt.UnsupportedError, match="ADD with the option #2"):
        load(write(Operator("ADD", [feed(X), 1.0], [Tensor()], fused_activation_function=0), edit=lengthen))


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (Operator("ADD", [feed(X)], [Tensor()]), "ADD operator cannot have the inputs"),
        (Operator("ADD", [feed(X), None], [Tensor()]), "ADD operator cannot have the inputs"),
        (Operator("ADD", [feed(X), Tensor(name="lost")], [Tensor()]), "'lost' is read, but has no data"),
        (Operator("SOFTMAX", [feed(X)], [Tensor()]), "lacks its options"),
        (dense(Tensor("float32", (2**20, 4), name="vast", data=X)), "'vast' is .* 16 bytes"),
        (Operator("PAD", [feed(X), [[0, 2**30], [0, 0]]], [Tensor()]), "limit of 2"),
        (Operator("MIRROR_PAD", [feed(X), [[0, 2**28], [0, 0]]], [Tensor()], mode=0), "must fit"),
        (dense(WEIGHTS.T, y=Tensor(name="logits")), "layer 'logits'"),
    ],
)
def test_a_faulty_graph_says_where(operator, message):
    with pytest.raises(armrt.ModelError, match=message):
        load(write(operator))


def test_tables_that_share_their_bytes_cannot_multiply_the_work():
    def share(model):
        tensor = model.subgraphs[0].tensors[0]
        tensor.name, pack, packed = "x" * 5000, tensor.Pack, {}
        tensor.Pack = lambda builder: packed.get(0) or packed.setdefault(0, pack(builder))
        model.subgraphs[0].tensors += [tensor] * 1000

    with pytest.raises(armrt.ModelError, match="more than its size could hold"):
        load(write(dense(), edit=share))


def test_a_file_cut_anywhere_is_reported():
    file = write(quantized_dense())
    for length in range(8, len(file) - 4):  # the last bytes are a name's terminator and padding
        with pytest.raises(armrt.ModelError):
            load(file[:length])


@pytest.mark.parametrize("subgraph", [quantized_dense([1, 2, 3]), sparse_model()], ids=["quantized", "sparse"])
def test_any_damaged_byte_gives_a_result_or_an_error_of_ours(subgraph):
    file, refused = write(subgraph), 0
    for place, byte in zip(range(8, len(file)), itertools.cycle([0xFF, 0x01, 0x80]), strict=False):
        try:
            load(file[:place] + bytes([byte]) + file[place + 1 :])
        except armrt.Error:
            refused += 1
    assert refused > len(file) / 10


def with_zip(file, **members):
    whole = io.BytesIO(file)
    with zipfile.ZipFile(whole, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(f"{name}.txt", data)
    return whole.getvalue()


@pytest.mark.parametrize("text", [b"cat\nred fox\n", b"\xef\xbb\xbfcat\r\nred fox\r\n\r\n", b"cat\nred fox"])
def test_labels_come_from_the_appended_zip(text):
    model = load(with_zip(write(dense()), notes=b"other", labels=text))
    assert model.labels == ("cat", "red fox")
    assert json.loads(json.dumps(model.metadata)) == model.metadata


def test_without_a_label_file_there_are_no_labels():
    assert load(write(dense())).labels is None
    assert load(with_zip(write(dense()), vocabulary=b"a\nb")).labels is None


def test_a_damaged_zip_spoils_only_the_labels():
    model = load(with_zip(write(dense()), labels=b"cat\n").replace(b"PK\x03\x04", b"PK??"))
    assert_close(model(X), X @ WEIGHTS.T)
    with pytest.raises(armrt.ModelError, match="zip of labels"):
        _ = model.labels


def test_a_load_imports_nothing_heavy(tmp_path):
    (tmp_path / "model").write_bytes(with_zip(write(dense()), labels=b"cat"))
    script = """
import sys, armrt
before = set(sys.modules)
armrt.load("model", backends="reference")
print(*set(sys.modules) - before)
"""
    added = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "armrt.formats.tflite" in added.stdout.split()
    assert not {"zipfile", "flatbuffers", "tflite"} & set(added.stdout.split())
