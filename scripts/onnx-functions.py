"""Writes the standard's function bodies for the ops that the importer has no record of.

The bodies come from the `onnx` package, by the ONNX Project Contributors, under Apache-2.0.
"""

from pathlib import Path

import onnx

OPS = [
    "AffineGrid",
    "BlackmanWindow",
    "Celu",
    "HannWindow",
    "HardSigmoid",
    "HardSwish",
    "Mish",
    "Shrink",
    "Softsign",
    "SwiGLU",
    "Swish",
    "ThresholdedRelu",
]
TARGET = Path(__file__).parents[1] / "src" / "onnx" / "import" / "standard-functions.onnx"


def body_of(op: str) -> onnx.FunctionProto:
    schema = onnx.defs.get_schema(op)
    body = schema.function_body
    body.ClearField("doc_string")
    del body.attribute[:]
    body.attribute_proto.extend(each.default_value for each in schema.attributes.values())
    return body


def functions() -> bytes:
    return onnx.ModelProto(functions=map(body_of, OPS)).SerializeToString()


if __name__ == "__main__":
    TARGET.write_bytes(functions())
