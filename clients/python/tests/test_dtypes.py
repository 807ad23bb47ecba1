"""Half and complex dtypes through every kind of primitive, promotion, and the dtype functions."""

import numpy as np
import pytest
from op_rows import ALL, COMPLEX, values

import tensorwire as tw

pytestmark = pytest.mark.unfused

INDICES = np.array([2, 0, 2])
PROGRAMS = {
    "arithmetic": lambda xp, a, b: -(a * b + 2) / (b - 5),
    "views": lambda xp, a, b: xp.reshape(a.T, (-1,))[::-2],
    "view of a sum": lambda xp, a, b: (a + b[0])[1:, ::-1],
    "select": lambda xp, a, b: xp.where(a == a[0], b, 1),
    "sum": lambda xp, a, b: xp.sum(a, axis=0) + xp.mean(b),
    "prod": lambda xp, a, b: xp.prod(a, axis=1) * xp.prod(b[:2]),
    "matmul": lambda xp, a, b: a @ b.T,
    "concat": lambda xp, a, b: xp.concat([a, xp.real(b), xp.ones_like(a)], axis=1),
    "take": lambda xp, a, b: xp.take(a, INDICES, axis=1),
}


@pytest.mark.parametrize("dtype", ["float16", "complex64", "complex128"])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_programs_agree_with_numpy(program, dtype):
    a, b = values(2, 3, 5, dtype=dtype)
    expected, tolerance = program(np, a, b), 8 * np.finfo(dtype).eps
    for f in (program, tw.function(program)):
        got = f(tw, tw.asarray(a), tw.asarray(b)).numpy()
        np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)
    if dtype == "complex128":
        tw.check_gradients(lambda a, b: program(tw, a, b), [a, b], order=2)
        tw.check_gradients(lambda a, b: program(tw, a, b), [a, b.real])


def test_float16_converts_as_numpy_does():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = tw.astype(tw.asarray(every), tw.float32).numpy()
    np.testing.assert_array_equal(wide, every.astype(np.float32))
    finite = np.sort(every[np.isfinite(every)]).astype(np.float64)
    ties = np.append((finite[1:] + finite[:-1]) / 2, [65520, 1e300, -np.inf, np.nan, -0.0])
    near = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-12)])
    with np.errstate(over="ignore"):
        for x in (near, near.astype(np.float32)):
            got = tw.astype(tw.asarray(x), tw.float16).numpy()
            np.testing.assert_array_equal(got.view(np.uint16), x.astype(np.float16).view(np.uint16))
        for x in [*near[::997], 65520.0, 65519.9]:
            assert float(tw.full((), float(x), dtype=tw.float16)) == np.float16(x)


@pytest.mark.parametrize(
    ("given", "rounded"),
    [
        (1 + 2**-8, 1.0),
        (1 + 2**-8 + 2**-40, 1 + 2**-7),
        (1 + 3 * 2**-8, 1 + 2**-6),
        (-(2.0**-134), -0.0),
        (3 * 2.0**-134, 2.0**-132),
        (3.4e38, np.inf),
        (np.nan, np.nan),
    ],
)
def test_bfloat16_rounds_once_to_even(given, rounded):
    for x in (
        tw.asarray(given, dtype=tw.bfloat16),
        tw.full((), given, dtype=tw.bfloat16),
        tw.astype(tw.asarray(np.float64(given)), tw.bfloat16),
    ):
        assert (x.dtype, x.numpy().dtype) == (tw.bfloat16, np.float32)
        np.testing.assert_equal(float(x), rounded)


@pytest.mark.parametrize("dtype", [tw.float16, tw.bfloat16])
def test_half_floats_round_after_each_op_and_accumulate_in_float32(dtype):
    ones = tw.ones(100_000, dtype=dtype)
    assert float(tw.mean(ones)) == 1
    assert float(ones[:4096] @ ones[:4096]) == 4096
    assert float(tw.function(lambda x: (x + 4096) - 4096)(ones[0])) == 0
    for f in (tw.mean, tw.max):
        slope = tw.grad(lambda x, f=f: f(x) * 1000)(ones)
        assert float(slope[0]) == pytest.approx(0.01, rel=0.01)
    assert tw.grad(lambda x: tw.sum(x * x))(ones[:2]).tolist() == [2, 2]


def test_promotion():
    def of(dtype):
        return tw.ones(2, dtype=dtype)

    assert (of(tw.float16) + of(tw.bfloat16)).dtype == tw.float32
    assert (of(tw.int64) + of(tw.float16)).dtype == tw.float16
    assert (of(tw.float64) + of(tw.complex64)).dtype == tw.complex128
    assert (of(tw.float64) * 1j).dtype == tw.complex128
    assert (of(tw.int8) * 1j).dtype == tw.asarray([1, 2j]).dtype == tw.complex64
    assert [complex((of(tw.float64) * z)[0]) for z in (0.1j, 2 + 3j)] == [0.1j, 2 + 3j]
    with pytest.raises(tw.DTypeError, match="complex number cannot become float32"):
        tw.full(2, 1j, dtype=tw.float32)
    with pytest.raises(tw.DTypeError, match="must have a real dtype or bool, got complex64"):
        tw.max(of(tw.complex64))


DTYPES = [getattr(tw, name) for name in [*ALL, "float16", "bfloat16", *COMPLEX]]


def test_result_type_agrees_with_the_server():
    tensors = [tw.zeros(0, dtype=dtype) for dtype in DTYPES]
    for x in tensors:
        for y in [*tensors, True, 1, 1.0, 1j]:
            assert tw.result_type(x, y) is tw.where(True, x, y).dtype, (x, y)


def test_dtype_facts():
    assert (tw.finfo(tw.complex64).dtype, tw.finfo(tw.float16).max) == (tw.float32, 65504)
    assert (tw.finfo(tw.bfloat16).eps, tw.finfo(tw.bfloat16).max) == (2**-7, 3.3895313892515355e38)
    assert (tw.iinfo(tw.asarray(1)).min, tw.iinfo(tw.uint8).max) == (-(2**63), 255)
    assert [d.name for d in DTYPES if tw.can_cast(d, tw.bfloat16)] == [
        "bool",
        "int8",
        "uint8",
        "bfloat16",
    ]
    assert [d.name for d in DTYPES if tw.can_cast(tw.int32, d)] == [
        "int32",
        "int64",
        "float64",
        "complex128",
    ]
    assert tw.isdtype(tw.bfloat16, ("integral", "real floating"))
    assert not tw.isdtype(tw.bool, ("numeric", tw.int8))
    with pytest.raises(ValueError, match="needs one of the kinds"):
        tw.isdtype(tw.int8, "int")
    with pytest.raises(TypeError, match="iinfo: needs an integer dtype"):
        tw.iinfo(tw.float32)


def test_complex_tanh_at_infinity_keeps_the_sign_of_the_imaginary_part():
    got = tw.tanh(np.array([complex(np.inf, 2), complex(-np.inf, -2)])).numpy()
    assert (got.tolist(), np.signbit(got.imag).tolist()) == ([1, -1], [False, True])


@pytest.mark.parametrize("traced", [lambda f: f, tw.function])
@pytest.mark.parametrize(
    ("array", "scalar"),
    [
        (np.uint8([200]), np.int64(100)),
        (np.int8([100]), np.uint8(200)),
        (np.float16([60000]), np.float32(60000)),
        (np.float32([1]), np.float64(1e-10)),
        (np.float32([1]), np.complex128(1e-10)),
    ],
)
def test_a_numpy_scalar_keeps_its_dtype(array, scalar, traced):
    x, expected = tw.asarray(array), array + scalar
    for f in (lambda x, s: x + s, lambda x, s: s + x, tw.add):
        np.testing.assert_array_equal(traced(f)(x, scalar).numpy(), expected, strict=True)
    assert tw.result_type(x, scalar) == expected.dtype


def test_bfloat16_equals_no_numpy_dtype():
    assert np.dtype("float32") != tw.bfloat16 != np.dtype("float32")
    assert tw.bfloat16 not in [np.dtype("float32"), np.float32, "float32"]
    assert np.dtype("float32") == tw.float32 == "float32"
