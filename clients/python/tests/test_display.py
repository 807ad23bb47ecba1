import msgpack
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import tensorwire as tw
from tensorwire import _http

DTYPES = [*tw.__array_namespace_info__().dtypes().values(), tw.float16, tw.bfloat16]


@pytest.fixture
def shown(capsys):
    """What a notebook shows. IPython prints a formatter's error instead of raising it."""

    def show(tensor, kind="text/plain"):
        bundle, _ = DisplayFormatter().format(tensor)
        assert tuple(capsys.readouterr()) == ("", "")
        assert set(bundle) == {"text/plain", "text/html"}
        return bundle[kind]

    return show


@pytest.mark.parametrize("make", [tw.asarray, tw.Variable])
def test_a_large_tensor_is_shown_but_not_downloaded(session, shown, monkeypatch, make):
    array = np.random.default_rng(0).normal(3, 1, (1500, 1000)).astype("float32")
    array[0, 1] = array[700, 500] = np.nan
    tensor = make(array)
    session.sync()
    received, read_reply = [], _http._read_reply

    def counting(reader, into):
        pieces = None if into is None else list(into)
        reply = read_reply(reader, pieces)
        received.append(len(reply[2]) + sum(map(len, pieces or [])))
        return reply

    monkeypatch.setattr(_http, "_read_reply", counting)
    name = type(tensor).__name__
    assert shown(tensor).splitlines() == [
        f"{name} float32 (1500, 1000) on {tensor.device}",
        *np.array2string(array, separator=", ").splitlines(),
        f"min {np.nanmin(array)!s}, max {np.nanmax(array)!s}, "
        f"mean {np.nanmean(array, dtype='float64'):.6g}, NaNs 2",
    ]
    assert np.array2string(array, separator=", ", prefix=f"{name}(") in repr(tensor)
    assert len(received) == 2
    assert max(received) < 500
    tensor.numpy()
    assert received[-1] == array.nbytes


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(shown, dtype):
    tensor = tw.astype(tw.arange(2000) % 100, dtype)
    array = tensor.numpy()
    text = shown(tensor)
    assert np.array2string(array, separator=", ") in text
    if array.dtype.kind == "c":
        assert text.endswith("\nNaNs 0")
    else:
        assert f"min {array.min()}, max {array.max()}, mean {array.mean(dtype='float64'):g}" in text


@pytest.mark.parametrize(
    ("values", "last"),
    [
        ([2**63 - 1, 2**63 - 2], f"min {2**63 - 2}, max {2**63 - 1}, mean 9.22337e+18"),
        (np.array([1.5e308, 1.5e308]), "min 1.5e+308, max 1.5e+308, mean 1.5e+308, NaNs 0"),
        ([np.inf, 1.0], "min 1.0, max inf, mean inf, NaNs 0"),
        ([np.nan, np.nan], "NaNs 2"),
        ([complex(0, np.nan), 1], "NaNs 1"),
        (np.zeros((2000, 0), "int8"), "[]"),
        (1.5, "1.5"),
    ],
)
def test_awkward_values(shown, values, last):
    assert shown(tw.asarray(values)).splitlines()[-1] == last


def test_many_axes_show_fewer_values(shown):
    array = np.arange(8**4).reshape(8, 8, 8, 8)
    assert np.array2string(array, separator=", ", edgeitems=2) in shown(tw.asarray(array))
    assert shown(tw.ones((2,) * 12)).splitlines()[1:] == ["min 1.0, max 1.0, mean 1, NaNs 0"]


def test_a_tape_records_nothing(session, shown, monkeypatch):
    x, variable = tw.ones(2000), tw.Variable(tw.ones(2000))
    sent, request = set(), session.channel.transport.request

    def noting(method, path, body=b""):
        sent.update(command[0] for command in msgpack.unpackb(body)["commands"])
        return request(method, path, body)

    with tw.GradientTape() as tape:
        tape.watch(x)
        session.sync()
        with monkeypatch.context() as patch:
            patch.setattr(session.channel.transport, "request", noting)
            assert "mean 1" in shown(x)
            assert "mean 1" in shown(variable)
    assert sent == {"summarize"}


def test_a_fault_is_shown_and_still_raised(session, shown):
    variable = tw.Variable([1.0])
    spoiled = tw.take(tw.ones(2), tw.asarray([5]))
    variable.assign(spoiled)
    assert "take" in shown(spoiled)
    assert "take" in repr(spoiled)
    assert "[1.]" in shown(variable)
    with pytest.raises(IndexError, match="left as they were"):
        variable.numpy()


def test_a_deferred_error_is_shown_as_text_and_still_raised(server, shown):
    with tw.connect(server.url, check="deferred") as session:
        failed = tw.raw.einsum([tw.ones(2)], "<script>")
        assert "&lt;" in shown(failed, "text/html")
        assert "<script>" not in shown(failed, "text/html")
        assert "einsum" in repr(failed)
        with pytest.raises(ValueError, match="einsum"):
            session.sync()


def test_a_tensor_with_no_value_shows_its_spec(server, start_server, shown):
    traced = []

    def body(x):
        traced.extend([x, shown(x)])
        return x

    expected = f"Tensor float32 (2,) on {tw.devices()[0]}"
    tw.function(body)(tw.ones(2))
    assert [shown(traced[0]), traced[1]] == ["Tensor float32 (2,)"] * 2
    with tw.connect(server.url):
        closed = tw.ones(2)
    assert shown(closed) == expected

    gone = start_server()
    session = tw.connect(gone.url)
    stranded = tw.ones(2)
    gone.stdin.close()
    gone.wait()
    assert "cannot reach" in shown(stranded)
    session.close()
