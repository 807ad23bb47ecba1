"""What the array API asks of a namespace and its arrays, beyond ops."""

import operator

import numpy as np
import pytest

import tensorwire as tw


def test_inspection():
    x, info = tw.asarray(1.0), tw.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2025.12") is tw
    with pytest.raises(ValueError, match="api_version must be one of"):
        x.__array_namespace__(api_version="1999.01")
    assert info.devices()[0] == info.default_device() == x.device
    assert info.default_dtypes()["complex floating"] is tw.asarray(1j).dtype
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    most = info.capabilities()["max dimensions"]
    assert tw.zeros([1] * most).ndim == most
    with pytest.raises(ValueError, match=f"at most {most}"):
        tw.zeros([1] * (most + 1))
    assert x.to_device("CPU:0") is x
    with pytest.raises(tw.NotFoundError, match="no device 'TPU:0'"):
        x.to_device("TPU:0")


def test_dlpack_copies_both_ways():
    array = np.arange(6, dtype=np.complex64).reshape(2, 3).T
    x = tw.from_dlpack(array)
    np.testing.assert_array_equal(np.from_dlpack(x), array, strict=True)
    assert tw.from_dlpack(x, copy=False) is x
    for share in (lambda: x.__dlpack__(copy=False), lambda: tw.from_dlpack(array, copy=False)):
        with pytest.raises(BufferError, match="lives on the server"):
            share()


@pytest.mark.parametrize("name", ["floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"])
def test_integer_operators(name):
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    a = np.array([1, 2, 5])
    x = alias = tw.asarray(a)
    assert plain(x, x).tolist() == plain(a, a).tolist()
    assert plain(-7, x).tolist() == plain(-7, a).tolist()
    in_place(x, 3)
    assert alias.tolist() == plain(a, 3).tolist()


def test_other_operators():
    x = tw.asarray([-7, 2])
    assert (~x).tolist() == [6, -3]
    assert [part.tolist() for part in divmod(x, 2)] == [[-4, 1], [1, 0]]
    assert [part.tolist() for part in divmod(9, x)] == [[-2, 4], [-5, 1]]
    assert (tw.asarray([-1, 0, 1, 2]) ** tw.asarray(-3)).tolist() == [-1, 0, 1, 0]
    assert ((x**2).dtype, (x**2.0).dtype) == (tw.int64, tw.float32)


def test_a_traced_float_stays_a_plain_number_through_operators():
    def f(x, rate):
        return x * (1 - 0.5**rate + rate**2 // 2 + +rate % 2)

    result = tw.function(f)(tw.asarray(1, dtype=tw.float16), 3.0)
    assert (result.dtype, float(result)) == (tw.float16, f(1, 3.0))


def test_the_gradients_of_pow_at_zero():
    x, y = tw.zeros(4), tw.asarray([0.0, 1.0, 2.0, 0.5])
    by_base, by_exponent = tw.grad(lambda x, y: tw.sum(x**y), argnums=(0, 1))(x, y)
    assert (by_base.tolist(), by_exponent.tolist()) == ([0, 1, 0, np.inf], [0, 0, 0, 0])
    assert [float(tw.grad(tw.grad(lambda x, n=n: x**n))(0.0)) for n in (2, 3)] == [2, 0]
