"""`torch.compile` and `convert`."""

import copy
import logging

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import tensorwire as tw
import tensorwire_torch
from tensorwire_torch._graphs import compiling


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(50, 16), nn.Parameter(torch.randn(64, 16))
        self.block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)
        self.head = nn.Linear(16, 50)
        self.head.weight = self.tokens.weight

    def forward(self, ids):
        x = self.block(self.tokens(ids) + self.places[: ids.shape[1]])
        return {"logits": self.head(x[:, 1:] / ids.shape[1]), "pooled": x.mean(1)}


@pytest.fixture(autouse=True)
def graphs(monkeypatch, caplog):
    """The graphs that have become functions. None may run op by op unless a test says so."""
    torch._dynamo.reset()
    made, traced = [], compiling.Compiled._traced
    monkeypatch.setattr(
        compiling.Compiled, "_traced", lambda *args: made.append(traced(*args)) or made[-1]
    )
    caplog.set_level(logging.INFO, "tensorwire_torch")
    yield made
    assert not [x.getMessage() for x in caplog.get_records("call") if x.name == "tensorwire_torch"]


def compiled(f, **options):
    return torch.compile(f, backend="tensorwire", **options)


def test_one_pair_of_graphs_trains_at_every_size(graphs):
    model = Encoder()
    remote = copy.deepcopy(model).to("tw")
    forward = compiled(remote, dynamic=True, fullgraph=True)
    for shape in (3, 7), (5, 12), (2, 33), (4, 9):
        ids = torch.randint(50, shape)
        expected, found = model(ids), forward(ids.to("tw"))
        assert_close(found, expected, check_device=False, rtol=1e-4, atol=1e-5)
        for results in expected, found:
            sum(x.square().mean() for x in results.values()).backward()
    for a, b in zip(remote.parameters(), model.parameters(), strict=True):
        assert_close(a.grad.cpu(), b.grad, rtol=1e-3, atol=1e-5)
    assert len(graphs) == 2


def test_a_graph_goes_up_in_one_request_and_a_call_is_one_command(session):
    forward = compiled(Encoder().to("tw").requires_grad_(False))
    ids = torch.randint(50, (2, 5)).to("tw")
    before = session.stats().round_trips
    forward(ids)
    assert session.stats().round_trips == before + 1
    forward(ids)
    assert len([command for command in session.channel.queue if command[0] != "at"]) == 1


def test_running_statistics_and_arguments_are_updated():
    def step(norm, x):
        x[0].mul_(2)
        return norm(x), x[1:]

    results = []
    for device, wrap in ("cpu", lambda f: f), ("tw", compiled):
        norm, x = nn.BatchNorm2d(3).to(device), torch.linspace(0, 9, 96).view(2, 3, 4, 4).to(device)
        y, view = wrap(step)(norm, x)
        view.add_(1)
        results.append((y, x, norm.state_dict()))
    assert_close(results[1], results[0], check_device=False)


def test_each_call_draws_anew_and_a_seed_repeats_it():
    drop = compiled(lambda x: (nn.functional.dropout(x), nn.functional.dropout(x)))
    x = torch.ones(64, device="tw")
    draws = []
    for seed in 1, None, 1:
        if seed:
            torch.manual_seed(seed)
        draws.append(drop(x))
    assert_close(draws[0], draws[2])
    assert not torch.equal(draws[0][0], draws[1][0])
    assert not torch.equal(*draws[0])


def test_a_checkpointed_dropout_has_the_gradient_of_what_it_gave():
    f = compiled(
        lambda x: checkpoint(lambda x: nn.functional.dropout(x.exp()), x, use_reentrant=False)
    )
    x = torch.randn(64, device="tw", requires_grad=True)
    y = f(x)
    y.sum().backward()
    assert_close(x.grad, y.detach())


def test_an_int_argument_that_changes_is_a_size(graphs):
    f = compiled(lambda x, n: x[:n].sum() * n + torch.arange(n, device=x.device))
    for n in 3, 4, 7, 9:
        assert f(torch.ones(10, device="tw"), n).tolist() == [n * n + at for at in range(n)]
    assert len(graphs) == 2


def test_a_model_on_the_cpu_runs_on_the_server(session):
    model, ids = Encoder(), torch.randint(50, (2, 5))
    assert_close(compiled(model)(ids), model(ids), rtol=1e-4, atol=1e-5)
    assert session.stats().round_trips > 1


def test_a_graph_with_an_op_that_the_server_lacks_raises_or_falls_back(caplog):
    f, x = compiled(lambda x: torch.special.airy_ai(x + 1)), torch.ones(2)
    with pytest.raises(NotImplementedError, match="airy_ai"):
        f(x.to("tw"))
    with tensorwire_torch.allow_fallback():
        assert_close(f(x.to("tw")).cpu(), torch.special.airy_ai(x + 1))
    caplog.clear()


def test_kernels_that_run_between_graphs_are_not_compiled():
    # Dynamo cannot trace this call, so it runs as it is.
    assert compiled(lambda x: x.geometric_(0.5) > 0)(torch.ones(2, device="tw")).all()
    assert compiled(torch.Tensor.cauchy_)(torch.ones(2, device="tw")).isfinite().all()


@pytest.mark.parametrize("device", ["cpu", "tw"])
def test_outputs_alias_each_other_and_keep_their_lazy_conjugates(device):
    def f(x):
        y = x * 2
        return y[1:], y[:2], (x * 3).conj(), (x * 4).conj().imag

    x = torch.tensor([1j, 2, 3 + 1j])
    expected, found = f(x), compiled(f, mode="reduce-overhead")(x.to(device))
    for results in expected, found:
        results[0].zero_()
    assert_close(found, expected, check_device=False)


def test_as_strided_follows_where_an_input_lies(caplog):
    f, base = compiled(lambda x: x.as_strided((2,), (1,), 2) * 1), torch.arange(8.0, device="tw")
    assert [f(base[at : at + 4]).tolist() for at in (0, 1, 2)] == [[2, 3]] * 3
    caplog.clear()


class Formula(nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f, self.weight = f, nn.Parameter(torch.tensor(3.0))

    def forward(self, a, b):
        return self.f(a, b, self.weight)


def test_a_converted_module_refuses_sizes_that_would_take_another_branch():
    module, x = Formula(lambda a, b, _: a - b if a.shape[0] % 2 else a + 2 * b), torch.ones(4)
    f = tensorwire_torch.convert(module, (x, x), dynamic_shapes=[{0: Dim.AUTO}] * 2)
    assert f(np.ones(6), np.zeros(6)).tolist() == [1] * 6
    with pytest.raises(tw.InvalidArgumentError, match=r"must satisfy .*shape\[0\], 2"):
        f(np.ones(5), np.ones(5)).numpy()


def test_a_converted_module_passes_no_gradient_through_detach():
    x = torch.ones(())
    f = tensorwire_torch.convert(Formula(lambda a, b, w: a * w * w.detach() + b), (x, x))
    with tw.GradientTape() as tape:
        y = f(1.0, 0.0)
    assert tape.gradient(y, f.variables["weight"]).item() == 3


def converted(model):
    sizes = [{0: Dim("batch"), 1: Dim("tokens", min=3, max=64)}]
    return tensorwire_torch.convert(
        model, (torch.randint(50, (2, 5)).to(model.places.device),), dynamic_shapes=sizes
    )


@pytest.mark.parametrize("device", ["cpu", "tw"])
def test_a_converted_module_is_published_and_serves_any_size(device):
    model = Encoder().eval()
    f = converted(copy.deepcopy(model).to(device))
    assert f.inputs == {"ids": tw.TensorSpec(("batch", "tokens<=64"), tw.int64)}
    tw.publish("encoder", f, overwrite=True)
    for shape in (1, 3), (4, 64):
        ids = torch.randint(50, shape)
        for found in f(ids.numpy()), tw.published("encoder")(ids=ids.numpy()):
            for name, expected in model(ids).items():
                np.testing.assert_allclose(found[name], expected.detach(), rtol=1e-4, atol=1e-5)
    with pytest.raises(tw.InvalidArgumentError, match="64"):
        f(np.zeros((1, 65), np.int64))["logits"].numpy()
    with pytest.raises(tw.InvalidArgumentError, match="sizes must satisfy"):
        f(np.zeros((1, 2), np.int64))["logits"].numpy()


def test_a_converted_module_has_gradients_at_its_variables():
    model, ids = Encoder(), torch.randint(50, (3, 8))
    f = converted(model)
    assert len(f.variables) == len(list(model.parameters()))
    with tw.GradientTape() as tape:
        loss = tw.sum(f(ids.numpy())["logits"] ** 2)
    gradients = tape.gradient(loss, f.variables)
    model(ids)["logits"].square().sum().backward()
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, model.get_parameter(name).grad, rtol=1e-3, atol=1e-4)


def test_a_converted_module_is_exported_to_onnx():
    import onnxruntime

    images = nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    x = torch.randn(2, 3, 9, 9)
    cases = [
        (encoder := Encoder().eval(), converted(encoder), torch.randint(50, (3, 8))),
        (images.eval(), tensorwire_torch.convert(images, x, dynamic_shapes=[{0: Dim("n")}]), x[:1]),
    ]
    for model, f, given in cases:
        engine = onnxruntime.InferenceSession(tw.onnx.export(f))
        found = engine.run(None, dict.fromkeys(f.inputs, given.numpy()))
        for a, b in zip(found, torch.utils._pytree.tree_leaves(model(given)), strict=True):
            np.testing.assert_allclose(a, b.detach(), rtol=1e-4, atol=1e-5)


def test_a_converted_module_in_training_updates_its_buffers():
    norm, x = nn.BatchNorm1d(3), torch.randn(5, 3)
    f = tensorwire_torch.convert(norm, x)
    np.testing.assert_allclose(f(x.numpy()), norm(x).detach(), atol=1e-5)
    np.testing.assert_allclose(f.variables["running_var"], norm.running_var, rtol=1e-5)
