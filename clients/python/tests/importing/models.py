"""Builds small models from ONNX's text form, and holds ours to ONNX Runtime's results."""

import numpy as np
import onnx.parser
import onnxruntime

import tensorwire as tw

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.log_severity_level = 4

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, dtype="float32")


def model(text, opset=21, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    made = onnx.parser.parse_model(header + text)
    made.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return made


def expected(proto, *inputs):
    session = onnxruntime.InferenceSession(proto.SerializeToString(), OPTIONS)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def assert_agrees(proto, *calls, tolerance=2e-5):
    """Each call is a list of inputs. Gives the loaded model."""
    loaded = tw.onnx.load(proto)
    for inputs in calls:
        for got, wanted in zip(loaded(*inputs).values(), expected(proto, *inputs), strict=True):
            got = np.asarray(got)
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
    return loaded
