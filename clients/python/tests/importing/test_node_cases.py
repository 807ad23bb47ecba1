"""The `onnx` package's node cases, through its backend interface."""

import re
import warnings

import numpy as np
import onnx.backend.base
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import tensorwire as tw

pytestmark = [pytest.mark.slow, pytest.mark.unfused]

# Their expected values are one draw of NumPy's generator. `test_records.py` checks our draws.
RANDOM = re.compile("test_bernoulli")
# Two of its 192 values are one float16 step from the expected ones, which is past the tolerance.
ONE_STEP_OFF = {"test_attention_4d_causal_fp16_expanded"}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def downloaded(x):
    if isinstance(x, list):
        return list(map(downloaded, x))
    kind = onnx.TensorProto.BFLOAT16 if x.dtype == tw.bfloat16 else None
    return np.asarray(x, kind and onnx.helper.tensor_dtype_to_np_dtype(kind))


class Prepared(onnx.backend.base.BackendRep):
    def __init__(self, model):
        self.model = tw.onnx.load(model)

    def run(self, inputs):
        # NumPy has no bfloat16 of its own.
        arrays = [
            x.astype("float32") if x is not None and x.dtype.name == "bfloat16" else x
            for x in inputs
        ]
        return list(map(downloaded, self.model(*arrays).values()))


class Backend(onnx.backend.base.Backend):
    @classmethod
    def prepare(cls, model, device="CPU"):
        return Prepared(model)


def outcome(case):
    try:
        prepared = Backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            got, wanted = prepared.run(list(map(as_array, inputs))), list(map(as_array, outputs))
            Runner.assert_similar_outputs(wanted, got, case.rtol, case.atol)
    except (tw.UnimplementedError, tw.DTypeError):
        return "refused"
    except AssertionError:
        return "differs"
    return "passed"


def test_most_node_cases_pass_and_the_rest_are_refused():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    outcomes = {case.name: outcome(case) for case in cases}
    differing = {name for name, kind in outcomes.items() if kind == "differs"}
    passed = sum(kind == "passed" for kind in outcomes.values())
    print(f"{passed} of {len(cases)} pass; these differ: {sorted(differing)}")
    assert {name for name in differing if not RANDOM.match(name)} == ONE_STEP_OFF
    assert passed >= 0.85 * len(cases)
