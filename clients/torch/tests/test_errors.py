import contextlib
import copy
import inspect
import signal
import time

import pytest
import torch
from conftest import running_server
from torch.nn import functional as F

import tensorwire as tw
import tensorwire_torch

MISTAKES = [
    lambda x: x + x[:, :2],
    lambda x: x @ x,
    lambda x: x @ x.t().double(),
    lambda x: F.linear(x, x.bfloat16()),
    lambda x: x.view(5),
    lambda x: x.sum(2),
    lambda x: x.softmax(5),
    lambda x: x.long().softmax(0),
    lambda x: x.long().mean(),
    lambda x: x.long().add_(0.5),
    lambda x: x[0].add_(x),
    lambda x: x[5],
    lambda x: x[x],
    lambda x: x[x[0] > 0],
    lambda x: x & x,
    lambda x: x.bool() - x.bool(),
    lambda x: torch.cat([x, x.t()]),
    lambda x: torch.stack([x, x[0]]),
    lambda x: x.gather(0, x),
    lambda x: x.topk(9),
    lambda x: x[:0].max(0),
    lambda x: x.masked_fill(x, 1),
    lambda x: x.copy_(x.t()),
    lambda x: x.byte().fill_(300),
    lambda x: x.item(),
    lambda x: F.embedding(x, x),
    lambda x: F.layer_norm(x, (4,)),
    lambda x: F.layer_norm(x, (3,), x[0].double()),
    lambda x: F.batch_norm(x, x[:, 0], x[:, 0]),
    lambda x: F.cross_entropy(x, x[0].long()),
    lambda x: F.cross_entropy(x, x[:, 0].int()),
    lambda x: F.conv1d(x[None], x.new_ones(1, 5, 1)),
    lambda x: F.conv1d(x[None], x.new_ones(1, 2, 1).double()),
    lambda x: F.conv1d(x[None], x.new_ones(1, 2, 7)),
    lambda x: F.max_pool2d(x[None], 5),
    lambda x: F.scaled_dot_product_attention(x, x.t(), x),
    lambda x: F.scaled_dot_product_attention(x, x, x.double()),
    lambda x: F.gelu(x.long()),
    lambda x: x.new_ones(-1),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda f: inspect.getsource(f).strip()[10:-1])
def test_a_mistake_raises_at_the_call_as_on_the_cpu(mistake):
    with pytest.raises(Exception) as expected:
        mistake(torch.ones(2, 3))
    with pytest.raises(Exception) as found:
        mistake(torch.ones(2, 3, device="tw"))
    assert found.type is expected.type


def test_tensors_on_two_devices_do_not_mix():
    x = torch.ones(2, device="tw")
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2)
    assert (x + torch.tensor(2.0)).tolist() == [3, 3]


def test_an_op_that_the_server_lacks_is_named_or_runs_on_the_client():
    x = torch.tensor([0.5, 2.0], requires_grad=True)
    remote = x.detach().to("tw")
    with pytest.raises(NotImplementedError, match="aten::special_airy_ai"):
        torch.special.airy_ai(remote)
    with tensorwire_torch.allow_fallback() as fallback:
        found = torch.special.airy_ai(remote)
        torch.special.airy_ai(remote[:1], out=remote[1:])
    assert found.device.type == "tw"
    assert torch.equal(found.cpu(), torch.special.airy_ai(x))
    assert remote.tolist() == [0.5, found[0].item()]
    assert fallback.counts == {"aten::special_airy_ai": 2}
    with pytest.raises(NotImplementedError):
        torch.special.airy_ai(remote)


@pytest.mark.parametrize("index", [7, -1])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_fault_that_depends_on_values_names_the_users_line(index, compiled):
    table = torch.nn.Embedding(4, 2).to("tw")

    def look_up(ids):
        return table(ids) * 2

    f = torch.compile(look_up, backend="tensorwire") if compiled else look_up
    y = f(torch.tensor([index], device="tw"))
    with pytest.raises(tw.Error, match=f"test_errors.py:{look_up.__code__.co_firstlineno + 1}"):
        y.cpu()
    assert f(torch.tensor([1], device="tw")).cpu().shape == (1, 2)


def test_a_lost_session_says_so(tmp_path):
    with running_server(tmp_path) as server, contextlib.closing(tw.connect(server.url)) as session:
        x = torch.ones(2, device="tw")
        torch.tw.synchronize()
        session.channel.transport.request_aside("DELETE", session.channel.path, 5)
        with pytest.raises(tw.SessionLost):
            (x + 1).cpu()
    with pytest.raises(tw.SessionLost):
        (x + torch.ones(2, device="tw")).cpu()


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_an_exception_in_a_backward_pass_reaches_the_caller(failure):
    def fail(*_):
        raise failure("from the pass")

    class Failing(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x * 2)
        backward = staticmethod(fail)

    x = torch.ones(2, device="tw", requires_grad=True)
    hooked = x * 2
    hooked.register_hook(fail)
    for y in hooked, Failing.apply(x):
        with pytest.raises(failure, match="from the pass"):
            y.sum().backward()
    (x * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]


@pytest.mark.parametrize("good_steps", [0, 2])
def test_a_step_that_faults_leaves_the_weights_as_they_were(good_steps):
    layers = torch.nn.Embedding(5, 2), torch.nn.Conv1d(1, 3, 2, bias=False)
    model = torch.nn.Sequential(*layers)
    expected, found = model, copy.deepcopy(model).to("tw")
    for each, device in (expected, "cpu"), (found, "tw"):
        optimizer = torch.optim.SGD(each.parameters(), 0.1, momentum=0.5 * bool(good_steps))
        for index in [1] * good_steps + [9, 2]:
            with pytest.raises(IndexError) if index == 9 else contextlib.nullcontext():
                optimizer.zero_grad()
                loss = each(torch.tensor([index]).to(device)).square().sum()
                loss.backward()
                optimizer.step()
                loss.item()
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), check_device=False)


def test_a_spoiled_tensor_can_be_written_again():
    x = torch.ones(2, device="tw")[torch.tensor([5])]
    with pytest.raises(IndexError):
        x.cpu()
    assert x.copy_(torch.tensor([3.0])).tolist() == [3]
    assert x.add_(1).tolist() == [4]


def test_ctrl_c_at_any_moment_leaves_a_loop_able_to_go_on():
    model, x = torch.nn.Linear(8, 8).to("tw"), torch.ones(4, 8, device="tw")
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)

    def step():
        torch.set_grad_enabled(True)
        optimizer.zero_grad()
        (loss := model(x).square().sum()).backward()
        optimizer.step()
        return loss.item()

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    step()
    try:
        for turn in range(1, 200):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, turn * 1e-5)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    step()
                # The signal may still be on its way.
                time.sleep(0.05)
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert step() > 0
