"""Small ONNX models from their text form, and what onnxruntime makes of them."""

import numpy as np
import onnx
import onnxruntime

import armrt
from support.closeness import assert_close, steps_for

_TYPE_NAMES = {"float32": "float", "float64": "double"}


def model_of(text, opset=17, functions="", **constants):
    """Parses "(inputs) => (outputs) { nodes }". Arrays passed by name become initializers."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {text} {functions}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    return model


def model_for(nodes, inputs, opset=17, outputs="y", **constants):
    """A model of `nodes` that takes the arrays in `inputs`, by name. Its outputs declare no type."""
    declared = ", ".join(
        f"{_TYPE_NAMES.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {name}" for name, x in inputs.items()
    )
    model = model_of(f"({declared}) => () {{ {nodes} }}", opset, **constants)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return model


def load(model, backend="reference", **options):
    return armrt.load(model.SerializeToString(), backends=backend, strict=True, **options)


def onnxruntime_outputs(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def check(model, *feeds, steps=0, tolerance=1e-4):
    """Asserts that each set of inputs gives what onnxruntime does; integers to within `steps`."""
    for backend in ("reference", "cpu"):
        loaded = load(model, backend)
        for inputs in feeds:
            results = loaded.run(inputs).values()
            for got, want, spec in zip(results, onnxruntime_outputs(model, inputs), loaded.outputs, strict=True):
                if steps:
                    assert (got.shape, got.dtype) == (want.shape, want.dtype)
                    np.testing.assert_allclose(got.astype(int), want.astype(int), rtol=0, atol=steps)
                else:
                    assert_close(got, want, tolerance, steps_for(spec, tolerance))
    return loaded


def random_integers(*shape, dtype=np.uint8, limit=None):
    """Random quantized values. A `limit` on int8 weights keeps onnxruntime's AVX2 kernels from saturating."""
    low, high = (-limit, limit) if limit else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.random.default_rng(shape).integers(low, high, shape, dtype, endpoint=True)
