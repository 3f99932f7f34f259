"""What ordinary files hold, and what bad ones get."""

import contextlib
import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import armrt
from armrt.formats.reading import read_network
from armrt.runtime.source import Source
from support.models import normal
from support.onnx_writer import load, model_of

WEIGHTS = normal(20, 30)
X = normal(1, 20)


def product():
    return model_of("(float[N, 20] x) => (float[N, 30] y) { y = MatMul(x, w) }", w=WEIGHTS)


def assert_is_product(source):
    np.testing.assert_allclose(armrt.load(source, backends="reference")(X), X @ WEIGHTS, atol=1e-5)


def in_constant_node(model):
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop()))


def in_typed_field(model):
    model.graph.initializer[0].CopyFrom(helper.make_tensor("w", onnx.TensorProto.FLOAT, WEIGHTS.shape, WEIGHTS.ravel()))


def listed_as_input(model):
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, WEIGHTS.shape))


@pytest.mark.parametrize("change", [in_constant_node, in_typed_field, listed_as_input])
def test_weights_are_views_of_the_file(change):
    model = product()
    change(model)
    assert_is_product(model.SerializeToString())
    source = Source(model.SerializeToString())
    assert np.shares_memory(
        read_network(source, None, {}).tensors["y"].node.inputs[0].node.inputs[1].array(), source.data
    )


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"])
def test_typed_fields(dtype):
    numbers = np.arange(2000).astype(dtype)
    model = model_of("(float x) => (float[2000] y) { f = Cast<to=1>(w) y = Add(x, f) }")
    model.graph.initializer.append(
        helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(numbers.dtype), [2000], numbers)
    )
    np.testing.assert_array_equal(load(model)(0), numbers)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = model_of("(float x) => (float[2, 3] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([7, 8]), "w"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert load(model)(0).tolist() == [[0, 7, 0], [0, 0, 8]]


def test_dynamic_dimensions_however_they_are_written():
    model = model_of("(float[1, 1, 1, 1, 2] x) => (float[] y) { y = Neg(x) }")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_value, dims[1].dim_param, dims[2].dim_param = -1, "?", "batch"
    dims[3].Clear()
    loaded = load(model)
    assert loaded.inputs[0].shape == (None, None, None, None, 2)
    assert loaded.metadata["dimension_names"]["x"] == [None, "?", "batch", None, None]
    assert loaded(normal(2, 3, 4, 5, 2)).shape == (2, 3, 4, 5, 2)


def test_nodes_out_of_order():
    assert load(model_of("(float x) => (float y) { y = Add(a, x) a = Neg(b) b = Add(x, x) }"))(2) == -2


def test_metadata():
    model = product()
    model.producer_name, model.model_version, model.doc_string = "maker", 3, "caf?"
    helper.set_model_props(model, {"names": "cat\ndog"})
    metadata = armrt.load(model.SerializeToString().replace(b"caf?", b"caf\xe9"), backends="reference").metadata
    assert (metadata["producer_name"], metadata["version"], metadata["graph_name"]) == ("maker", 3, "test")
    assert (metadata["custom"], metadata["description"]) == ({"names": "cat\ndog"}, "caf\ufffd")


def test_one_error_lists_all_that_is_unsupported():
    text = """(float x, string words, seq(float) items, bool c) => (double y) {
        a = Unpack(x) b = com.example.Magic(a) d = Relu<volume=11>(b) e = Pad<mode="spiral">(d, d)
        f = Cast<to=13>(e)
        y = If(c) <then_branch = t () => (float r) { r = Pack(f) }, else_branch = e () => (float r) { r = Neg(f) }>
    }"""
    with pytest.raises(armrt.UnsupportedError) as caught:
        load(model_of(text))
    for part in (
        *(
            "operator Unpack",
            "operator Magic of domain com.example",
            "operator Pack",
            "attribute volume of Relu",
        ),
        *("attribute mode of Pad = 'spiral'", "type string", "type sequence", "type uint64"),
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ("y = Neg(nowhere)", "nothing computes 'nowhere'"),
        ("a = Neg(y) y = Neg(a)", "cycle"),
        ("y = Add(x)", "its b is missing"),
        ("y = Neg(x, x)", "too many inputs"),
        ("y = Concat(x, x)", "its axis is missing"),
        ("y = Transpose<perm=[0, 0]>(x)", "shapes do not agree"),
    ],
)
def test_invalid_graphs(nodes, problem):
    with pytest.raises(armrt.ModelError, match=problem):
        load(model_of(f"(float[2, 2] x) => (float[2, 2] y) {{ {nodes} }}"))


def test_data_that_does_not_fit_its_shape():
    model = product()
    model.graph.initializer[0].dims[0] = 21
    with pytest.raises(armrt.ModelError, match="tensor 'w' does not fit"):
        load(model)


def test_half_a_download():
    data = product().SerializeToString()
    for size in (1, 2, 10, 60, len(data) // 2, len(data) - 1):
        with pytest.raises(armrt.ModelError, match="cut short"):
            armrt.load(data[:size])


def test_damaged_files_give_a_result_or_an_error():
    text = """(float[1, 2, 4, 4] x) => (float[] y) { a = Conv<pads=[1, 1, 1, 1], group=1>(x, w)
        b = MaxPool<kernel_shape=[2, 2]>(a) c = Reshape(b, shape) d = Softmax<axis=1>(c) y = Concat<axis=0>(d, c) }"""
    data, chance = model_of(text, w=normal(1, 2, 2, 2), shape=np.int64([2, -1])).SerializeToString(), random.Random(0)
    for _ in range(600):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.choice([0, 1, 2, 7, 0x7F, 0xFF, chance.randrange(256)])
        with contextlib.suppress(armrt.Error):
            armrt.load(damaged, backends="reference")(normal(1, 2, 4, 4))


def save_external(folder, location="weights.bin", **entries):
    """Writes model.onnx, whose weights are said to be at `location`, and gives its path."""
    model = product()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/weights.bin").write_bytes(b"pad" + WEIGHTS.tobytes() + b"more")
    assert_is_product(save_external(tmp_path, "data/weights.bin", offset=3))
    assert_is_product(save_external(tmp_path, "data/weights.bin", offset=3, length=WEIGHTS.nbytes))


def test_external_data_in_a_download_cache(tmp_path):
    model = save_external(tmp_path / "blobs")
    (tmp_path / "blobs/abc123").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(model)
    (tmp_path / "snapshot/weights.bin").symlink_to("../blobs/abc123")
    assert_is_product(tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize("location", ["../other.bin", "{}/other.bin", "link.bin", "linked/other.bin"])
def test_external_data_outside_the_folder(tmp_path, location):
    (tmp_path / "other.bin").write_bytes(WEIGHTS.tobytes())
    path = save_external(tmp_path / "model", location.format(tmp_path))
    (path.parent / "link.bin").symlink_to(tmp_path / "other.bin")
    (path.parent / "linked").symlink_to(tmp_path)
    with pytest.raises(armrt.ModelError, match="outside the model's folder"):
        armrt.load(path)


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ({"location": "gone.bin"}, "'gone.bin' is missing"),
        ({"location": ""}, "is missing"),
        ({"location": "a\0b"}, "external data"),
        ({"offset": 4}, "too short"),
        ({"offset": -4}, "too short"),
        ({"length": 8}, "does not fit"),
    ],
)
def test_bad_external_data(tmp_path, entries, problem):
    (tmp_path / "weights.bin").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(armrt.ModelError, match=problem):
        armrt.load(save_external(tmp_path, **entries))


def test_external_data_needs_a_path(tmp_path):
    with pytest.raises(armrt.ModelError, match="load it from its path"):
        armrt.load(save_external(tmp_path).read_bytes())


def test_naming_an_input_with_a_default_in_shapes_lets_it_be_fed():
    model = model_of("(float[2] x, float[1] gain) => (float[2] y) { y = Mul(x, gain) }", gain=np.float32([2]))
    assert load(model).metadata["defaults"] == {"gain": {"dtype": "float32", "shape": [1]}}
    assert load(model)([1, 2]).tolist() == [2, 4]
    assert load(model, shapes={"gain": (1,)})([1, 2], [3]).tolist() == [3, 6]


def test_a_baked_in_size_asks_for_dynamic_axes():
    model = model_of("(float[1, 2, 3] x) => (float[1, 6] y) { y = Reshape(x, flat) }", flat=np.int64([1, 6]))
    with pytest.raises(armrt.InputError, match=r"shape \(1, 2, 3\) of input 'x' baked in.*dynamic axes"):
        load(model, shapes=[(4, 2, 3)])


def test_a_frame_on_a_float_input_points_to_the_preprocessor():
    model = load(model_of("(float[1, 3, 4, 4] x) => (float[1, 3, 4, 4] y) { y = Relu(x) }"))
    with pytest.raises(armrt.InputError, match=r"is uint8; .*Preprocessor") as refusal:
        model(np.zeros((48, 64, 3), np.uint8))
    assert "astype" not in str(refusal.value)
