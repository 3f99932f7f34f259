"""ONNX's own operator tests. Each passes natively, or is refused by name."""

import warnings

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import armrt


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def run_case(case):
    model = armrt.load(case.model.SerializeToString(), strict=True, threads=1)
    for inputs, wanted in case.data_sets:
        results = model(*map(as_array, inputs))
        for got, want in zip(results if isinstance(results, tuple) else [results], map(as_array, wanted), strict=True):
            assert (got.shape, got.dtype) == (np.shape(want), want.dtype)
            rtol, atol = (1e-2, 1e-3) if got.dtype == np.float16 else (case.rtol, max(case.atol, 1e-5))
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol)


def test_node_suite():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow on purpose as they are made
        cases = load_model_tests(kind="node")
    passed, failures = 0, {}
    for case in cases:
        try:
            run_case(case)
            passed += 1
        except armrt.UnsupportedError:
            pass
        except Exception as error:
            failures[case.name] = error
    assert not failures
    assert passed >= 1450
