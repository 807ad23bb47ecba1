"""Named tensors: what one session keeps, another attaches to."""

import subprocess
import sys
import time

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import nn


@pytest.fixture(autouse=True)
def nothing_stays(session):
    yield
    for each in tw.kept():
        tw.forget(each.name)


class Model(nn.Module):
    def __init__(self, tied=True):
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2)
        self.first.freeze("bias")
        self.register_buffer("count", 0)
        if tied:
            self.second.weight = self.first.weight


def test_a_nest_comes_back_as_it_was(server):
    with tw.connect(server.url):
        w = tw.Variable([1.0, 2.0])
        tw.keep("lone", tw.arange(3))
        tw.keep(
            "nest", {"pair": (w, [w, np.float32([3])]), 7: None, "note": "hi", "model": Model()}
        )
        w.assign_add(1)
    assert type(tw.attach("lone")) is tw.Tensor
    assert tw.attach("lone").tolist() == [0, 1, 2]
    nest = tw.attach("nest")
    w, [again, three] = nest["pair"]
    assert (type(nest["pair"]), type(w), nest[7], nest["note"]) == (tuple, tw.Variable, None, "hi")
    assert (w is again, w.tolist(), three.tolist()) == (True, [2, 3], [3])
    assert nest["model"]["first.weight"] is nest["model"]["second.weight"]
    assert tw.kept()[0] == ("lone", 24, {"": tw.TensorSpec([3], tw.int64)})
    with pytest.raises(tw.AlreadyExistsError, match="overwrite"):
        tw.keep("lone", w)
    tw.keep("lone", w, overwrite=True)
    assert tw.attach("lone").tolist() == [2, 3]
    with pytest.raises(LookupError, match="lone"):
        tw.attach("lonee")
    with pytest.raises(TypeError, match="optimizer is a SGD"):
        tw.keep("run", {"optimizer": tw.optim.SGD([w], 0.1)})


def test_nothing_goes_on_with_the_old_variables():
    trained, model = Model(), Model()
    trained.first.bias.assign([3, 4])
    tw.keep("model", trained)
    bias, optimizer = model.first.bias, tw.optim.SGD(model, 1.0)
    ones = {name: np.ones(x.shape, "float32") for name, x in model.named_parameters()}
    read, step = tw.function(lambda: bias + 0), tw.function(lambda: optimizer.step(ones))
    read(), step()
    assert tw.attach("model", model) is model
    assert read().tolist() == [3, 4]
    with pytest.raises(RuntimeError, match="after attaching"):
        step()
    before = trained.first.weight.numpy()
    tw.optim.SGD(model, 1.0).step(ones)
    np.testing.assert_array_equal(trained.second.weight, before - 1)


def test_an_imported_model_does_not_go_on_with_its_old_variables():
    file = tw.onnx.export(nn.Linear(2, 2), tw.TensorSpec([1, 2]))
    imported, model = tw.onnx.load(file, trainable=True), nn.Module()
    model.weights = imported.variables
    tw.keep("model", {"weights": tw.onnx.load(file, trainable=True).variables})
    tw.attach("model", model)
    with pytest.raises(RuntimeError, match="ONNX model's variables"):
        imported(tw.ones((1, 2)))


def test_a_model_that_does_not_fit_is_unchanged():
    tw.keep("model", Model())
    model = Model(tied=False)
    model.extra, model.first.bias = tw.Variable(1.0), tw.Variable([1.0, 2.0, 3.0])
    del model.count
    before = model.first.weight.tolist()
    with pytest.raises(ValueError, match="changed nothing") as raised:
        tw.attach("model", model)
    assert str(raised.value).splitlines()[1:] == [
        "  missing: extra",
        "  unexpected: count",
        "  misshapen: first.bias is float32 (2,) and needs float32 (3,), "
        "second.weight is tied to first.weight, but not in the model",
    ]
    assert model.first.weight.tolist() == before


@pytest.mark.parametrize("ending", ["", "time.sleep(1); os._exit(0)"], ids=["exit", "kill"])
def test_the_last_queued_step_is_kept(server, ending):
    program = f"""import os, time, tensorwire as tw
tw.connect({server.url!r})
tw.keep("count", count := tw.Variable(0))
for _ in range(20): count.assign_add(1)
{ending}"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True, timeout=60)
    count, deadline = tw.attach("count"), time.monotonic() + 30
    # The server may still be running what a killed process sent.
    while ending and int(count) < 20 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert int(count) == 20
