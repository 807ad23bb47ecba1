"""What the node cases leave out: unknown sizes, old opsets, and com.microsoft."""

import numpy as np
import pytest
from models import assert_agrees, model, normal, random

import tensorwire as tw

pytestmark = pytest.mark.unfused

TYPES = {"float32": "float", "float64": "double"}


def single(op, inputs, outputs="y", opset=21, fixed=""):
    """One node. Lower-case inputs are the model's, of unknown sizes; the others are weights."""
    given = {name: np.asarray(x) for name, x in inputs.items() if x is not None}
    fed = {name: x for name, x in given.items() if name.islower()}

    def declared(name, x):
        sizes = [size if str(axis - x.ndim) in fixed else "?" for axis, size in enumerate(x.shape)]
        shape = f"[{','.join(map(str, sizes))}]" if sizes else ""
        return f"{TYPES.get(x.dtype.name, x.dtype.name)}{shape} {name}"

    results = [each.split(":") if ":" in each else (each, "float") for each in outputs.split()]
    names = ", ".join('""' if x is None else name for name, x in inputs.items())
    proto = model(
        f"""g ({", ".join(declared(*pair) for pair in fed.items())})
          => ({", ".join(f"{kind}[] {name}" for name, kind in results if name != "_")})
        {{ {", ".join('""' if name == "_" else name for name, _ in results)} = {op} ({names}) }}""",
        opset,
        **{name: x for name, x in given.items() if name not in fed},
    )
    return proto, list(fed.values())


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def floats(*values):
    return np.array(values, "float32")


def codes(*shape, dtype="uint8"):
    return random.integers(-60 if dtype == "int8" else 0, 60, shape).astype(dtype)


def lstm(gates, length, directions=2, **more):
    weights = [normal(directions, gates * 4, n) / 2 for n in (3, 4)]
    inputs = {"x": normal(length, 2, 3), "W": weights[0], "R": weights[1]}
    return inputs | {"B": normal(directions, gates * 8)} | more


IMAGE, VOLUME = normal(2, 4, 9, 7), normal(2, 4, 5, 6, 7)
TOKENS, HEADS = normal(2, 5, 32), normal(2, 2, 3, 16)
MASK = ints([1, 1, 1, 1, 1], [1, 1, 1, 0, 0], dtype="int32")
ANGLES = {"COS": np.cos(normal(16, 8)), "SIN": np.sin(normal(16, 8))}
NORM = {"G": normal(32), "B": normal(32)}
HALF, ZERO = np.float32(0.05), np.uint8(7)
MS = "com.microsoft."

CASES = [
    single(
        "Conv<group=2, strides=[1,2,1], pads=[1,0,1,0,1,1]>",
        {"x": VOLUME, "W": normal(6, 2, 3, 2, 3), "B": normal(6)},
    ),
    single("Conv<dilations=[2,1,2]>", {"x": VOLUME, "W": normal(20, 4, 2, 3, 2)}),
    single('Conv<auto_pad="SAME_LOWER", strides=[2,2]>', {"x": IMAGE, "W": normal(3, 4, 2, 3)}),
    single(
        "ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>",
        {"x": IMAGE, "W": normal(4, 3, 3, 3)},
    ),
    single(
        "MaxPool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1, pads=[1,1,1,1]>",
        {"x": IMAGE},
        "y i:int64",
    ),
    single(
        "AveragePool<kernel_shape=[3,3], strides=[2,3], ceil_mode=1, pads=[1,1,1,1],"
        "count_include_pad=1>",
        {"x": IMAGE},
    ),
    single('Resize<mode="linear">', {"x": IMAGE, "R": None, "S": floats(1, 1, 1.7, 0.6)}),
    single(
        'Resize<mode="cubic">',
        {"x": IMAGE, "R": None, "S": None, "n": ints(2, 4, 5, 13)},
        fixed="-1",
    ),
    single(
        'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">',
        {"x": IMAGE, "R": None, "S": None, "N": ints(2, 4, 21, 30)},
    ),
    single('Resize<mode="linear">', {"x": IMAGE, "S": floats(1, 1, 2, 1.5)}, opset=10),
    single("Resize", {"x": IMAGE, "S": floats(1, 1, 0.5, 0.4)}, opset=10),
    single("Upsample<scales=[1.0,1.0,2.0,3.0]>", {"x": IMAGE}, opset=7),
    single(
        'GridSample<mode="cubic", padding_mode="reflection">', {"x": IMAGE, "g": normal(2, 3, 5, 2)}
    ),
    single(
        "RoiAlign<output_height=2, output_width=3>",
        {"x": IMAGE, "r": floats([0, 1, 6, 8], [2.5, 2, 3, 9.5]), "i": ints(1, 0)},
    ),
    single("Softmax<axis=2>", {"x": IMAGE}, opset=11),
    single("Clip<min=-0.5>", {"x": IMAGE}, opset=9),
    single("Pad<pads=[0,1,-2,0,0,0,1,3], value=1.5>", {"x": IMAGE}, opset=9),
    single("Slice<starts=[-3,1], ends=[100,-1], axes=[3,1]>", {"x": IMAGE}, opset=9),
    single("Slice", {"x": IMAGE, "A": ints(-1), "B": ints(-(2**63)), "C": ints(2), "D": ints(-2)}),
    single("Slice", {"x": IMAGE, "A": ints(-12), "B": ints(-99), "C": ints(2), "D": ints(-1)}),
    single("Slice", {"x": IMAGE, "a": ints(-(2**63), 1), "b": ints(1, 2**63 - 1)}, fixed="-1"),
    single("Resize", {"x": IMAGE, "S": floats(1, 1, 0.5, 2)}, opset=10),
    single("Split<num_outputs=64>", {"x": normal(128)}, " ".join(f"y{at}" for at in range(64))),
    single("Split<axis=2, num_outputs=2>", {"x": IMAGE}, "a b"),
    single("TopK<k=2>", {"x": IMAGE}, "y i:int64", opset=9),
    single("Div", {"a": ints(7, -7, 7, -7, 6), "b": ints(2, 2, -2, -2, -3)}, "y:int64"),
    single("GatherElements<axis=1>", {"x": IMAGE, "i": random.integers(-4, 4, (1, 6, 3, 7))}),
    single("GatherND<batch_dims=1>", {"x": IMAGE, "i": random.integers(-4, 4, (2, 3, 2))}),
    single(
        'ScatterND<reduction="max">',
        {"x": IMAGE, "i": ints([0, 1], [1, 2], [0, 1]), "u": normal(3, 9, 7)},
    ),
    single("LRN<size=3>", {"x": IMAGE}),
    single(
        'LSTM<hidden_size=4, direction="bidirectional", clip=0.7>',
        lstm(4, 20, n=ints(20, 6, dtype="int32")),
        "y h c",
    ),
    single('GRU<hidden_size=4, direction="reverse", linear_before_reset=1>', lstm(3, 19, 1), "y h"),
    single(
        'RNN<hidden_size=4, activations=["LeakyRelu"], activation_alpha=[0.3]>',
        lstm(1, 3, 1),
        "y h",
    ),
    single(
        "MatMulInteger",
        {
            "a": codes(2, 5, 32),
            "B": codes(32, 9, dtype="int8"),
            "z": ZERO,
            "Z": codes(9, dtype="int8"),
        },
        "y:int32",
    ),
    single(
        "ConvInteger<pads=[1,1,1,1]>",
        {"x": codes(2, 4, 5, 6), "W": codes(3, 4, 3, 3), "z": ZERO, "Z": ZERO},
        "y:int32",
    ),
    single(
        "ConvInteger<group=4, pads=[1,0,1,2]>",
        {"x": codes(2, 4, 5, 6), "W": codes(4, 1, 3, 3), "z": ZERO},
        "y:int32",
    ),
    single(MS + "FastGelu", {"x": TOKENS, "B": normal(32)}),
    single(MS + "BiasGelu", {"x": TOKENS, "B": normal(32)}),
    single(MS + "QuickGelu", {"x": TOKENS}),
    single(MS + "FusedMatMul<transB=1, alpha=0.5>", {"a": TOKENS, "b": TOKENS}),
    single(
        MS + "SkipLayerNormalization",
        {"x": TOKENS, "s": normal(2, 5, 32), **NORM, "C": normal(32)},
        "y _ _ t",
    ),
    single(
        MS + "SkipSimplifiedLayerNormalization",
        {"x": TOKENS, "s": normal(2, 5, 32), "G": normal(32)},
        "y _ _ t",
    ),
    single("SimplifiedLayerNormalization", {"x": TOKENS, "G": normal(32)}),
    single(
        MS + "EmbedLayerNormalization",
        {
            "i": MASK * 3,
            "s": MASK,
            "W": normal(4, 32),
            "P": normal(8, 32),
            "S": normal(2, 32),
            **NORM,
            "m": MASK,
        },
        "y n:int32",
    ),
    single(
        MS + "Attention<num_heads=2>",
        {"x": TOKENS, "W": normal(32, 96) / 6, "B": normal(96), "m": MASK},
    ),
    single(
        MS + "Attention<num_heads=2, unidirectional=1>",
        {
            "x": TOKENS,
            "W": normal(32, 96) / 6,
            "B": normal(96),
            "m": None,
            "p": np.stack([HEADS, -HEADS]),
        },
        "y k",
    ),
    single(
        MS + "QAttention<num_heads=2>",
        {
            "x": codes(2, 5, 32),
            "W": codes(32, 96, dtype="int8"),
            "B": normal(96),
            "s": HALF,
            "S": HALF / 20,
            "m": MASK.sum(1, "int32"),
            "z": ZERO,
        },
    ),
    single(
        MS + "MultiHeadAttention<num_heads=2>",
        {
            "q": normal(2, 3, 32),
            "k": TOKENS,
            "v": -TOKENS,
            "B": normal(96),
            "m": MASK,
            "a": normal(1, 2, 3, 5),
        },
    ),
    single(
        MS + "MultiHeadAttention<num_heads=2, unidirectional=1>",
        {
            "q": TOKENS,
            "k": TOKENS,
            "v": TOKENS,
            "B": None,
            "m": None,
            "a": None,
            "pk": HEADS,
            "pv": -HEADS,
        },
        "y k2 v2",
    ),
    single(
        MS + "RotaryEmbedding<interleaved=1>",
        {"x": TOKENS, "p": MASK.astype("int64") * 4, **ANGLES},
    ),
    single(MS + "RotaryEmbedding", {"x": HEADS, "p": ints(3), **ANGLES}),
    *(
        single(
            MS + f"GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1{more}>",
            {
                "q": normal(b, n, 64),
                "k": normal(b, n, 32),
                "v": normal(b, n, 32),
                "pk": normal(b, 2, p, 16),
                "pv": normal(b, 2, p, 16),
                "n": np.full(b, p + n - 1, "int32"),
                "t": np.int32(p + n),
                **ANGLES,
            },
            "y k2 v2",
        )
        for b, n, p, more in [
            (2, 5, 0, ""),
            (2, 1, 6, ", softcap=2.0"),
            (1, 3, 6, ", local_window_size=4"),
        ]
    ),
    single(
        MS + "MatMulNBits<K=32, N=3, block_size=16>",
        {"x": TOKENS, "W": codes(3, 2, 8) * 4, "S": normal(6) / 8},
    ),
    single(
        MS + "MatMulNBits<K=40, N=3, block_size=16>",
        {"x": normal(2, 40), "W": codes(3, 3, 8) * 3, "S": normal(9) / 8, "Z": codes(6) * 3},
    ),
    single(
        MS + "DynamicQuantizeMatMul",
        {"x": TOKENS, "W": codes(32, 9, dtype="int8"), "S": abs(normal(9)) / 50},
    ),
    single(
        MS + "QLinearAdd",
        {
            "a": codes(9),
            "S": HALF,
            "Z": ZERO,
            "b": codes(9),
            "T": HALF * 3,
            "Y": ZERO,
            "U": np.float32(0.077),
            "V": ZERO,
        },
        "y:uint8",
    ),
    single(
        MS + "QLinearConcat<axis=0>",
        {"U": np.float32(0.077), "V": ZERO, "a": codes(9), "S": HALF, "Z": ZERO},
        "y:uint8",
    ),
    single(
        MS + "QLinearSigmoid",
        {"a": codes(9), "S": HALF, "Z": ZERO, "U": np.float32(1 / 256), "V": ZERO},
        "y:uint8",
    ),
    single(
        MS + "QGemm<transB=1>",
        {
            "a": codes(2, 8),
            "S": HALF,
            "Z": ZERO,
            "B": codes(3, 8),
            "T": HALF,
            "Y": ZERO,
            "C": codes(3, dtype="int32"),
        },
    ),
]


@pytest.mark.parametrize(
    ("proto", "inputs"), CASES, ids=[p.graph.node[0].op_type for p, _ in CASES]
)
@pytest.mark.slow
def test_an_op_agrees_with_onnx_runtime(proto, inputs):
    assert_agrees(proto, inputs, tolerance=1e-4)


def test_each_node_and_each_call_draws_its_own_numbers():
    loaded = tw.onnx.load(
        model("""g (float[N] x) => (float[N] a, float[N] b, float[N] c, float[N] d) {
            a = RandomNormalLike<mean=3.0, scale=2.0>(x)
            b = RandomNormalLike<mean=3.0, scale=2.0>(x)
            c = RandomUniformLike<low=1.0, high=2.0, seed=5.0>(x)
            d = Bernoulli(x)
        }""")
    )
    tw.random.seed(0)
    chances = np.full(20_000, 0.25, "float32")
    (a, b, c, d), (again, _, seeded, _) = (map(np.asarray, loaded(chances).values()) for _ in "12")
    moments = [a.mean(), a.std(), c.mean(), c.min(), c.max(), d.mean()]
    np.testing.assert_allclose(moments, [3, 2, 1.5, 1, 2, 0.25], atol=0.05)
    assert np.abs(np.corrcoef([a, b, again]) - np.eye(3)).max() < 0.03
    np.testing.assert_array_equal(seeded, c)
