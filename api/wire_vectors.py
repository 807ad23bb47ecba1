"""Prints `wire-vectors.json`, against which the server and every SDK are tested.

Its bytes come from NumPy and Python's msgpack, never from tensorwire, and are written in hex.
Two encoders may choose different msgpack widths, so compare messages after decoding them.
"""

import json
import math
from typing import Any

import msgpack
import numpy as np

Fields = dict[str, Any]


def spelled(value: Any) -> Any:
    """A value as JSON holds it."""
    if isinstance(value, dict):
        return {name: spelled(field) for name, field in value.items()}
    if isinstance(value, list):
        return [spelled(item) for item in value]
    if isinstance(value, complex):
        return spelled([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


def tensor(dtype: str, values: Any) -> tuple[Fields, Fields]:
    """A tensor's JSON form and its msgpack form."""
    held = np.dtype("float32" if dtype == "bfloat16" else dtype).newbyteorder("<")
    array = np.asarray(values, held)
    flat = array.reshape(-1)
    data = flat.view("<u2")[1::2] if dtype == "bfloat16" else flat
    spec = {"dtype": dtype, "shape": list(array.shape)}
    return {**spec, "data": spelled(flat.tolist())}, {**spec, "data": data.tobytes()}


def packed(value: Any) -> str:
    return str(msgpack.packb(value).hex())


def tensor_vector(name: str, dtype: str, values: Any) -> Fields:
    as_json, fields = tensor(dtype, values)
    return {"name": name, "json": as_json, "bytes": fields["data"].hex(), "msgpack": packed(fields)}


def tensors() -> list[Fields]:
    """`json` and `msgpack` are the same tensor, and `bytes` is its data alone."""
    cases: list[tuple[str, str, Any]] = [("bool", "bool", [[True, False], [False, True]])]
    for dtype in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)):
        limits = np.iinfo(dtype)
        cases.append((dtype, dtype, [limits.min, 0, 1, 100, limits.max]))
    special = [0.0, -0.0, 1.0, -2.5, math.inf, -math.inf, math.nan]
    for dtype in ("float16", "float32", "float64"):
        facts = np.finfo(dtype)
        cases.append((dtype, dtype, [*special, 0.1, facts.max, facts.smallest_subnormal]))
    cases.append(("bfloat16", "bfloat16", [*special, 1 + 2**-7, 255 * 2.0**120, 2.0**-133]))
    for dtype in ("complex64", "complex128"):
        cases.append((dtype, dtype, [0.1 + 2j, complex(-0.0, math.inf), complex(math.nan, -1)]))
    cases += [
        ("int64 around 2^53", "int64", [2**53 - 1, 2**53, 2**53 + 1, -(2**53) - 1]),
        ("rank 3", "int32", np.arange(12).reshape(2, 3, 2)),
        ("rank 0", "float32", 1.5),
        ("rank 0 complex", "complex64", 1 - 2j),
        ("empty", "float32", []),
        ("empty with other axes", "int64", np.zeros((2, 0, 3))),
    ]
    return [tensor_vector(*case) for case in cases]


def scalar_vector(dtype: str, value: bool | int | float | complex) -> Fields:
    kind = type(value).__name__
    operand = {kind: [value.real, value.imag] if isinstance(value, complex) else value}
    return {
        "name": f"{value} as {dtype}",
        "json": spelled(operand),
        "msgpack": packed(operand),
        "dtype": dtype,
        "bytes": tensor(dtype, value)[1]["data"].hex(),
    }


def scalars() -> list[Fields]:
    """`where(true, operand, y)`, for a rank-0 `y` of `dtype`, has the data `bytes`."""
    cases: dict[str, list[Any]] = {
        "bool": [True],
        "int8": [-128],
        "int64": [2**32, 2**53 + 1, -(2**63)],
        "uint64": [2**64 - 1],
        "float16": [0.1],
        "float32": [3, 0.1],
        "float64": [0.1, 2.0, -0.0, 1e300, math.inf, -math.inf, math.nan],
        "complex64": [0.1 - 2j],
    }
    return [scalar_vector(dtype, value) for dtype, values in cases.items() for value in values]


def errors() -> list[Fields]:
    """Running `op` on `inputs` and `attrs` fails with `status` and the fields of `error`."""
    pair, triple = tensor("float32", [1, 2])[0], tensor("float32", [1, 2, 3])[0]
    singular, index = tensor("float32", [[1, 1], [1, 1]])[0], tensor("int64", [5])[0]
    invalid = "INVALID_ARGUMENT"
    cases: list[tuple[str, str, list[Any], Fields, int, str, str | None]] = [
        ("shapes", "add", [pair, triple], {}, 400, invalid, None),
        ("dtype", "bitwise_and", [pair, pair], {}, 400, invalid, "dtype"),
        ("overflow", "add", [tensor("int8", [1])[0], 300], {}, 400, invalid, "overflow"),
        ("axis", "sum", [pair], {"axis": 3}, 400, invalid, "axis"),
        ("singular matrix", "inv", [singular], {}, 400, invalid, "linalg"),
        ("index", "take", [pair, index], {}, 400, "OUT_OF_RANGE", None),
        ("unknown op", "no_such_op", [pair], {}, 404, "NOT_FOUND", None),
    ]
    return [
        {
            "name": name,
            "op": op,
            "inputs": inputs,
            "attrs": attrs,
            "status": status,
            "error": {"code": code, **({"reason": reason} if reason else {})},
        }
        for name, op, inputs, attrs, status, code, reason in cases
    ]


def batch_vector(name: str, x: Any, commands: list[Any], read: Any) -> Fields:
    as_json, as_msgpack = (
        {"sequence": 1, "commands": [["tensor", 0, form], *commands]}
        for form in tensor("float32", x)
    )
    result = tensor_vector(name, "float32", read)
    return {"name": name, "json": as_json, "msgpack": packed(as_msgpack), "read": result}


def batches() -> list[Fields]:
    """As a session's first batch, each gives no error, and its last result is the tensor `read`."""
    x = np.array([1.5, -2.0])
    square = ["op", 3, "multiply", [2, 2]]
    programs = {
        "prepared op": (
            [["op", 1, "multiply", [0, {"float": 2.0}], {"prepare": 7}], [7, 2, 1, 10]],
            [["free", 0, 1], ["read", 2]],
            x * 2 * 10,
        ),
        "gradient of a variable": (
            [["tape", 1, {}], ["variable", 2, 0], ["enter", 1], square, ["exit", 1]],
            [["gradient", 4, 1, [3], [2]], ["read", 4]],
            2 * x,
        ),
        "function": (
            [["trace", 2, [{"dtype": "float32", "shape": [None]}]], square, ["end_trace", 1, [3]]],
            [["op", 4, "call", [0], {"attrs": {"function": 1}}], ["read", 4]],
            x * x,
        ),
    }
    return [batch_vector(name, x, [*a, *b], read) for name, (a, b, read) in programs.items()]


def main() -> None:
    groups = []
    for group in (tensors, scalars, errors, batches):
        rows = ",\n".join(f"    {json.dumps(vector, allow_nan=False)}" for vector in group())
        about = f'  "about_{group.__name__}": {json.dumps(group.__doc__)}'
        groups.append(f'{about},\n  "{group.__name__}": [\n{rows}\n  ]')
    print("{\n" + ",\n".join(groups) + "\n}")


if __name__ == "__main__":
    main()
