"""What exporters write for dynamic axes is right at each shape, and is compiled only once."""

import numpy as np
import pytest

import armrt
from armrt import InputError
from support.models import normal
from support.onnx_writer import check, load, model_for, model_of, random_integers


def check_one_program(model, *feeds):
    assert len(check(model, *feeds)._blueprint.variants) == 1


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("w", 'mode="nearest"'),
        ("w", 'mode="linear"'),
        ("h, w", 'mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric"'),
        ("h, w", 'mode="linear", coordinate_transformation_mode="align_corners"'),
        ("h, w", 'mode="cubic"'),
        ("h, w", 'mode="cubic", exclude_outside=1'),
    ],
)
def test_interpolating_to_the_size_of_another_tensor(options, axes):
    inputs = f"float[1, 2, {axes}] x, float[1, 2, {axes.upper()}] like"
    model = model_of(
        f"({inputs}) => (float[1, 2, {axes.upper()}] y) {{ s = Shape(like) y = Resize<{options}>(x, , , s) }}"
    )
    rank = len(axes.split(","))
    sizes = [((4, 6), (9, 13)), ((5, 3), (11, 8)), ((7, 7), (15, 17))]
    check_one_program(model, *({"x": normal(1, 2, *a[:rank]), "like": normal(1, 2, *b[:rank])} for a, b in sizes))


def test_attention_over_a_growing_past():
    model = model_of(
        """(float[1, 2, n, 4] x, float[1, 2, p, 4] past)
        => (float[1, 2, n, 4] y, float[1, 2, t, 4] k, float[1, 2, t, 4] v)
        { y, k, v = Attention<is_causal=1>(x, x, x, , past, past) }""",
        opset=23,
    )
    check_one_program(model, *({"x": normal(1, 2, n, 4), "past": normal(1, 2, p, 4)} for n, p in [(2, 3), (5, 9)]))


def test_an_index_from_a_size_is_a_slice_and_is_checked():
    nodes = "s = Shape(x) n = Gather(s, zero) i = Sub(n, one) y = Gather<axis=1>(x, i)"
    model = model_of(f"(float[b, n] x) => (float[b] y) {{ {nodes} }}", zero=np.int64(0), one=np.int64(1))
    loaded = check(model, {"x": normal(2, 5)}, {"x": normal(4, 6)})
    with pytest.raises(InputError, match="index 4 is out of range on axis 1"):
        loaded(normal(5, 3))


def test_a_slice_takes_the_least_int64_as_an_input():
    model = model_of("(float[n] x, int64[1] start, int64[1] end) => (float[m] y) { y = Slice(x, start, end) }")
    limits = [(0, -(2**63)), (-(2**63), 2**63 - 1), (2**63 - 1, -(2**63)), (1, -1)]
    check_one_program(model, *({"x": normal(7), "start": np.int64([a]), "end": np.int64([b])} for a, b in limits))


@pytest.mark.parametrize(
    ("node", "inputs"),
    [
        ("GatherND(x, i)", {"x": normal(3, 4), "i": np.int64([[2], [0]])}),
        ("ScatterND(x, i, u)", {"x": normal(3, 4), "i": np.int64([[2], [0]]), "u": normal(2, 4)}),
        ("Attention(x, x, x)", {"x": normal(1, 2, 3, 4)}),
        ("RotaryEmbedding(x, c, c)", {"x": normal(1, 2, 3, 4), "c": normal(1, 3, 2)}),
        ("MatMulInteger(a, b)", {"a": random_integers(2, 5), "b": random_integers(5, 3)}),
    ],
)
def test_a_size_that_must_be_static_may_be_declared_dynamic(node, inputs):
    model = model_for(f"y = {node}", inputs, opset=23)
    for declared in model.graph.input:
        for dimension in declared.type.tensor_type.shape.dim:
            dimension.Clear()
    check(model, inputs)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("operator", ["Conv<group=2>", "ConvTranspose"])
def test_a_convolution_takes_weights_of_dynamic_shape(operator, rank):
    sizes = ", ".join("?" * (rank + 2))
    model = model_of(f"(float[{sizes}] x, float[{sizes}] w) => (float[{sizes}] y) {{ y = {operator}(x, w) }}")
    check(model, *({"x": normal(1, 4, *[4] * rank), "w": normal(4, 2, *[taps] * rank)} for taps in (2, 3)))


def test_any_number_of_filters_runs_in_one_program():
    model = model_of("(float[1, 4, h, w] x, float[n, 4, 1, 1] k) => (float[1, n, h, w] y) { y = Conv(x, k) }")
    check_one_program(model, *({"x": normal(1, 4, 5, 6), "k": normal(n, 4, 1, 1)} for n in (3, 20, 1)))


@pytest.mark.parametrize("start", ["Reshape(x, flat)", "Reshape(negated, flat)", "Squeeze(first, zero)"])
def test_a_growing_variable_of_a_loop_starts_with_its_own_shape(start):
    body = """body(int64 i, bool c, float[k] v) => (bool d, float[j] w) { d = Identity(c) w = Concat<axis=0>(v, v) }"""
    nodes = f"negated = Neg(x) first = Slice(x, zero, one) s = {start} y = Loop(count, , s)<body={body}>"
    constants = {"flat": np.int64([-1]), "zero": np.int64([0]), "one": np.int64([1])}
    model = model_of(f"(float[2, n] x, int64 count) => (float[m] y) {{ {nodes} }}", **constants)
    check_one_program(model, *({"x": normal(2, n), "count": np.array(count)} for n, count in [(3, 2), (5, 0), (1, 3)]))


def test_attention_whose_scale_follows_from_a_dynamic_head_size():
    model = model_of("(float[1, 2, 3, d] x) => (float[1, 2, 3, d] y) { y = Attention(x, x, x) }", opset=23)
    check(model, {"x": normal(1, 2, 3, 4)}, {"x": normal(1, 2, 3, 8)})


def images(*sizes):
    return [{"x": normal(1, 2, *size)} for size in sizes]


@pytest.mark.parametrize(
    "options",
    [
        'mode="linear", antialias=1',
        'mode="cubic", antialias=1, exclude_outside=1',
        'mode="nearest", keep_aspect_ratio_policy="not_larger"',
        'mode="linear", keep_aspect_ratio_policy="not_smaller"',
        'mode="linear", keep_aspect_ratio_policy="not_larger", antialias=1',
        'mode="linear", keep_aspect_ratio_policy="not_larger", coordinate_transformation_mode="half_pixel_symmetric"',
        'mode="linear", keep_aspect_ratio_policy="not_larger", coordinate_transformation_mode="pytorch_half_pixel"',
    ],
)
def test_resizing_any_photo_to_one_size(options):
    node = f"y = Resize<{options}, axes=[2, 3]>(x, , , size)"
    model = model_of(f"(float[1, 2, h, w] x) => (float[1, 2, H, W] y) {{ {node} }}", 19, size=np.int64([8, 8]))
    check_one_program(model, *images((31, 20), (5, 7), (17, 43), (8, 8)))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("opset", "node"), [(9, "Upsample<{}>(x, s)"), (10, "Resize<{}>(x, s)"), (13, "Resize<{}>(x, , s)")]
)
def test_scales_that_are_computed_from_the_shape(opset, node, mode):
    nodes = """shape = Shape(x) sides = Gather(shape, last) real = Cast<to=1>(sides) ratios = Div(size, real)
        s = Concat<axis=0>(ones, ratios) y = """ + node.format(f'mode="{mode}"')
    constants = {"last": np.int64([2, 3]), "size": np.float32([15, 21]), "ones": np.float32([1, 1])}
    model = model_of(f"(float[1, 2, h, w] x) => (float[1, 2, H, W] y) {{ {nodes} }}", opset, **constants)
    check_one_program(model, *images((5, 7), (9, 4), (15, 21), (11, 13), *[(45, 30)] * (opset > 9)))


@pytest.mark.parametrize("convention", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"])
def test_scales_as_an_input(convention):
    node = f'y = Resize<mode="linear", coordinate_transformation_mode="{convention}">(x, , s)'
    model = model_of(f"(float[1, 2, h, w] x, float[4] s) => (float[1, 2, H, W] y) {{ {node} }}", 19)
    feeds = [{"x": normal(1, 2, 7, n), "s": np.float32([1, 1, a, b])} for n, a, b in [(5, 1.7, 2), (9, 0.2, 0.6)]]
    check_one_program(model, *feeds)
    for scale in (0, -1, np.nan, np.inf):
        with pytest.raises(InputError, match="out of range"):
            load(model, "cpu")(normal(1, 2, 3, 3), np.float32([1, 1, 2, scale]))


def test_a_symmetric_resize_by_a_constant_scale():
    node = 'y = Resize<mode="linear", coordinate_transformation_mode="half_pixel_symmetric">(x, , s)'
    model = model_of(f"(float[1, 2, h, w] x) => (float[1, 2, H, W] y) {{ {node} }}", 19, s=np.float32([1, 1, 1.7, 0.6]))
    check_one_program(model, *images((5, 7), (9, 4), (11, 13)))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_cropping_boxes_that_are_an_input(mode):
    options = f'mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=7.0'
    nodes = f"roi = Concat<axis=0>(zeros, start, ones, end) y = Resize<{options}>(x, roi, , size)"
    constants = {"zeros": np.float32([0, 0]), "ones": np.float32([1, 1]), "size": np.int64([1, 2, 4, 5])}
    inputs = "float[1, 2, h, w] x, float[2] start, float[2] end"
    model = model_of(f"({inputs}) => (float[1, 2, 4, 5] y) {{ {nodes} }}", **constants)
    boxes = [(9, [0.1, 0.22], [0.83, 0.6]), (6, [-0.3, 0.4], [0.7, 1.3]), (11, [0.9, 0], [0.13, 1])]
    feeds = ({"x": normal(1, 2, n, 8), "start": np.float32(a), "end": np.float32(b)} for n, a, b in boxes)
    check_one_program(model, *feeds)


@pytest.mark.parametrize(
    "options",
    [
        "kernel_shape=[2, 2], strides=[2, 2]",
        "kernel_shape=[3, 2], pads=[2, 1, 1, 1], strides=[2, 1], ceil_mode=1, storage_order=1",
        "kernel_shape=[2, 3], pads=[1, 1, 1, 2], dilations=[2, 2]",
        'kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER"',
    ],
)
def test_the_indices_of_a_max_pool(options):
    outputs = "float[n, 2, H, W] y, int64[n, 2, H, W] i"
    model = model_of(f"(float[n, 2, h, w] x) => ({outputs}) {{ y, i = MaxPool<{options}>(x) }}")
    check_one_program(model, *images((6, 8), (9, 5)), {"x": normal(3, 2, 7, 7)})


def test_the_step_of_a_slice_as_an_input():
    inputs = "float[2, n] x, int64[1] start, int64[1] end, int64[1] step"
    model = model_of(f"({inputs}) => (float[2, m] y) {{ y = Slice(x, start, end, one, step) }}", one=np.int64([1]))
    slices = [(0, 9, 2), (-1, -99, -1), (7, 1, -3), (1, 99, 1), (3, 3, 1), (-99, -100, -1), (2, 8, 2**62), (5, 0, 2)]
    feeds = [
        dict(zip(("start", "end", "step"), np.int64(each)[:, None], strict=True), x=normal(2, 9)) for each in slices
    ]
    check_one_program(model, *feeds)
    with pytest.raises(InputError, match="a stride is zero"):
        load(model, "cpu")(normal(2, 9), *np.int64([[0], [5], [0]]))


def test_the_diagonal_of_any_matrix():
    model = model_of('(float[2, n, n] x) => (float[2, n] y) { y = Einsum<equation="bii->bi">(x) }')
    check_one_program(model, *({"x": normal(2, n, n)} for n in (3, 1, 8)))


@pytest.mark.parametrize(("parts", "options"), [(1, "onesided=1"), (1, "onesided=0"), (2, "inverse=1")])
def test_transforms_of_many_lengths_share_a_few_programs(parts, options):
    model = load(model_of(f"(float[2, n, {parts}] x) => (float[2, m, 2] y) {{ y = DFT<{options}>(x) }}"), "cpu")
    for lengths, programs in [((7, 1, 2, 64, 400, 512), 1), ((513, 700, 1021), 2), ((1024,), 3)]:
        for length in lengths:
            x = normal(2, length, parts)
            transform = {"onesided=1": np.fft.rfft, "onesided=0": np.fft.fft, "inverse=1": np.fft.ifft}[options]
            want = transform(x[..., 0].astype(float) if parts == 1 else x @ [1, 1j])
            np.testing.assert_allclose(model(x) @ [1, 1j], want, atol=2e-6 * abs(want).max())
        assert len(model._blueprint.variants) == programs


@pytest.mark.parametrize("is_input", [False, True])
@pytest.mark.parametrize(
    ("node", "shape", "sizes", "message"),
    [("y, z = Split(x, i)", (4, 2), [1, -1], "is negative"), ("y = Reshape(x, i)", (0, 2), [-1, -1], "only one of")],
)
def test_a_size_of_minus_one_where_it_has_no_meaning(node, shape, sizes, message, is_input):
    inputs, constants = {"x": normal(*shape)}, {}
    (inputs if is_input else constants)["i"] = np.int64(sizes)
    with pytest.raises(armrt.Error, match=message):
        load(model_for(node, inputs, **constants), "cpu").run(inputs)


@pytest.mark.parametrize("corners", [0, 1])
def test_an_affine_grid_over_any_image(corners):
    nodes = f"size = Shape(x) y = AffineGrid<align_corners={corners}>(theta, size)"
    model = model_of(f"(float[1, 2, h, w] x) => (float[1, h, w, 2] y) {{ {nodes} }}", 20, theta=normal(1, 2, 3))
    check_one_program(model, *images((5, 7), (9, 2), (3, 4)))


@pytest.mark.parametrize("window", ["HannWindow", "BlackmanWindow<periodic=0>"])
def test_a_window_of_any_length(window):
    model = model_of(f"(int64 n) => (float[m] y) {{ y = {window}(n) }}")
    check_one_program(model, *({"n": np.array(n)} for n in (9, 3, 400)))


def test_an_overlap_add_of_any_length():
    node = "y = Col2Im<strides=[1, 2]>(x, size, block)"
    model = model_of(
        f"(float[1, 8, n] x, int64[2] size) => (float[1, 2, h, w] y) {{ {node} }}", 18, block=np.int64([1, 4])
    )
    check_one_program(model, *({"x": normal(1, 8, n), "size": np.int64([1, 2 * n + 2])} for n in (3, 8, 1)))


def test_a_table_that_is_cut_to_a_length_broadcasts_even_if_it_is_empty():
    model = model_of(
        "(float[n] table, float[m] x) => (float[k] y) { end = Shape(x) cut = Slice(table, zero, end) y = Add(cut, x) }",
        zero=np.int64([0]),
    )
    check_one_program(model, *({"table": normal(n), "x": normal(m)} for n, m in [(5, 3), (1, 4), (0, 1), (3, 0)]))


def test_a_size_that_overflows_int32_is_refused():
    model = load(
        model_of(
            """(float[n] x) => (float[k] y) {
                length = Shape(x) narrow = Cast<to=6>(length) large = Mul(narrow, step) back = Div(large, step)
                end = Cast<to=7>(back) y = Slice(x, zero, end)
            }""",
            zero=np.int64([0]),
            step=np.int32([1 << 28]),
        ),
        "cpu",
    )
    assert model(normal(7)).shape == (7,)
    with pytest.raises(InputError, match="overflows int32"):
        model(normal(8))
