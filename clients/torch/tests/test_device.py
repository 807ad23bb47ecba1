"""What PyTorch programs expect of a device, beyond single ops."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import tensorwire as tw
import tensorwire_torch


def small_model():
    return nn.Sequential(
        nn.Linear(6, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 3, bias=False)
    )


def trained(model, device, make_optimizer, steps=4):
    model = copy.deepcopy(model).to(device)
    optimizer = make_optimizer(model[1:].parameters())
    x, y = torch.linspace(-2, 3, 48).sin().view(8, 6).to(device), torch.arange(8).to(device) % 3
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return {name: x.cpu() for name, x in model.state_dict().items()}


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam"]
)
def test_an_optimiser_takes_the_steps_that_it_takes_on_the_cpu(name, foreach):
    model, extra = small_model(), {"momentum": 0.9} if name == "SGD" else {}

    def make(parameters):
        return getattr(torch.optim, name)(parameters, lr=0.01, foreach=foreach, **extra)

    assert_close(trained(model, "tw", make), trained(model, "cpu", make), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_a_fused_optimiser_does_too(name):
    model, extra = (
        small_model(),
        {"momentum": 0.9} if name == "SGD" else {"amsgrad": name == "Adam"},
    )

    def make(parameters):
        return getattr(torch.optim, name)(
            parameters, lr=0.01, weight_decay=0.1, fused=True, **extra
        )

    assert_close(trained(model, "tw", make), trained(model, "cpu", make), rtol=1e-4, atol=1e-5)


def test_moving_a_model_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
    model[1].weight = weight = model[0].weight
    model.to("tw")
    assert model[0].weight is model[1].weight is weight
    assert weight.device == torch.device("tw:0")
    assert model.cpu()[1].weight is weight


@pytest.mark.parametrize(
    "dtype",
    [
        torch.bool,
        torch.uint8,
        torch.int64,
        torch.float16,
        torch.bfloat16,
        torch.float64,
        torch.complex64,
    ],
)
def test_values_come_back_as_they_went(dtype):
    x = (torch.randn(3, 4) * 50).to(dtype).t()
    back = x.to("tw").cpu()
    assert torch.equal(back, x)
    assert back.stride() == x.stride()


def test_a_large_tensor_does_too():
    x = torch.randn(1500, 1000).bfloat16().repeat(2, 1)
    assert torch.equal(x.to("tw").cpu(), x)


@pytest.mark.parametrize("location", [None, "cpu", "tw:1"])
def test_saving_keeps_values_and_aliases(location):
    base = torch.arange(12.0).view(3, 4)
    remote = base.to("tw")
    file = io.BytesIO()
    torch.save({"row": remote[1], "all": remote.t(), "count": torch.tensor(3, device="tw")}, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
    assert loaded["all"].device == torch.device(location or "tw:0")
    loaded["row"].zero_()
    base[1] = 0
    assert torch.equal(loaded["all"].cpu(), base.t())
    assert loaded["count"].item() == 3


def test_a_checkpoint_from_the_cpu_loads_onto_the_device():
    source, file = small_model(), io.BytesIO()
    torch.save(source.state_dict(), file)
    model = small_model().to("tw")
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue()), map_location="tw"))
    assert_close(model.state_dict(), source.state_dict(), check_device=False)


def test_a_copy_is_independent_and_downloads_nothing(session):
    model = small_model().to("tw")
    before = session.stats().round_trips
    twin = copy.deepcopy(model)
    assert session.stats().round_trips == before
    nn.init.zeros_(twin[0].weight)
    assert model[0].weight.abs().sum() > 0
    assert torch.equal(twin[3].weight, model[3].weight)
    assert torch.equal(pickle.loads(pickle.dumps(model))[3].weight, model[3].weight)


@pytest.mark.parametrize("shape", [(), (2, 3), (700, 500), (0, 2)])
def test_printing_adds_only_the_device(shape):
    x = torch.randn(shape)
    assert "".join(str(x.to("tw")).split()).replace(",device='tw:0'", "") == "".join(str(x).split())


def test_a_seed_repeats_the_draws():
    def draws(seed):
        torch.manual_seed(seed)
        return torch.cat(
            [torch.randn(4, device="tw"), nn.functional.dropout(torch.ones(32, device="tw"))]
        )

    assert torch.equal(draws(1), draws(1))
    assert not torch.equal(draws(1), draws(2))
    assert not torch.equal(torch.rand(4, device="tw"), torch.rand(4, device="tw"))


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing_drops_the_same_elements_again(reentrant):
    layer = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Tanh()).to("tw")
    x = torch.randn(5, 8, device="tw", requires_grad=True)
    gradients = []
    for f in layer, lambda x: checkpoint(layer, x, use_reentrant=reentrant):
        torch.manual_seed(3)
        f(x).sum().backward()
        gradients.append(x.grad)
        x.grad = None
    assert torch.equal(*gradients)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_narrows_products_and_keeps_losses_wide(dtype):
    model, x, y = small_model(), torch.randn(32, 6), torch.arange(32) % 3
    expected = nn.functional.cross_entropy(model(x), y)
    model.to("tw")
    with torch.autocast("tw", dtype):
        logits = model(x.to("tw"))
        loss = nn.functional.cross_entropy(logits, y.to("tw"))
    loss.backward()
    assert (logits.dtype, loss.dtype, model[0].weight.grad.dtype) == (
        dtype,
        torch.float32,
        torch.float32,
    )
    assert_close(loss.cpu(), expected, rtol=0.02, atol=0)


def test_a_gradient_scaler_skips_a_step_that_overflows():
    weight = torch.ones(2, device="tw", requires_grad=True)
    optimizer, scaler = (
        torch.optim.SGD([weight], 0.5),
        torch.amp.GradScaler("tw", 4.0, growth_interval=1),
    )
    scales = []
    for slope in 1.0, torch.inf, 1.0:
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    assert (weight.tolist(), scales) == ([0, 0], [8, 4, 8])


def test_the_second_device_is_the_servers_next():
    model = small_model()
    assert torch.tw.device_count() >= 2
    assert_close(trained(model, "tw:1", torch.optim.Adam), trained(model, "tw", torch.optim.Adam))
    x = torch.ones(2, device="tw").to("tw:1")
    assert tensorwire_torch.to_tensorwire(x + 1).device.endswith("CPU:1")
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2, device="tw")
    with pytest.raises(RuntimeError, match="there is no tw:9"):
        x.to("tw:9")


def test_a_data_loader_may_pin_memory():
    batches = torch.utils.data.DataLoader(torch.arange(6.0), batch_size=3, pin_memory=True)
    assert [x.to("tw", non_blocking=True).sum().item() for x in batches] == [3, 12]


def test_inference_mode_and_a_default_device_work():
    with torch.device("tw"):
        model = small_model().eval()
    with torch.inference_mode():
        y = model(torch.ones(2, 6, device="tw"))
    assert_close(y.cpu(), model.cpu()(torch.ones(2, 6)).detach())


def test_values_cross_between_the_two_apis_on_the_server(session):
    x = torch.arange(6.0, device="tw").view(2, 3).t()
    before = session.stats().round_trips
    crossed = tensorwire_torch.to_tensorwire(x)
    variable = tw.Variable(crossed)
    back = tensorwire_torch.from_tensorwire(variable)
    x.zero_()
    back += 1
    assert session.stats().round_trips == before
    assert crossed.tolist() == variable.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert back.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_a_channels_last_convolution_gives_channels_last():
    layer, x = nn.Conv2d(3, 4, 3), torch.randn(2, 3, 5, 5).to(memory_format=torch.channels_last)
    expected = layer(x)
    assert_close(layer.to("tw")(x.to("tw")), expected, check_device=False, check_stride=True)


def test_a_lazy_module_can_be_moved():
    assert nn.LazyLinear(2).to("tw")(torch.ones(1, 3, device="tw")).cpu().shape == (1, 2)


def test_a_storage_can_be_made_and_moved():
    assert len(torch.UntypedStorage(8, device="tw").new()) == 0
    assert torch.UntypedStorage([1, 2]).to(device="tw").cpu().tolist() == [1, 2]


def test_a_distributed_checkpoint_can_still_be_saved(tmp_path):
    from torch.distributed import checkpoint as distributed

    state = {"x": torch.zeros(3)}
    distributed.save({"x": torch.ones(3)}, checkpoint_id=tmp_path)
    distributed.load(state, checkpoint_id=tmp_path)
    assert state["x"].tolist() == [1, 1, 1]
