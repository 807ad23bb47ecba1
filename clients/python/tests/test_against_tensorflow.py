import json
from pathlib import Path

import numpy as np
import pytest
from against_tensorflow.cases import CASES, evaluate

import tensorwire as tw

EXPECTED = json.loads((Path(__file__).parent / "against_tensorflow" / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    inputs, _, ours = CASES[name]
    for got, stored in zip(evaluate(tw, ours, inputs, tw.asarray), EXPECTED[name], strict=True):
        expected = np.array(stored["data"], "float32").reshape(stored["shape"])
        np.testing.assert_allclose(got.numpy(), expected, rtol=2e-5, atol=2e-5, strict=True)
