"""Random programs of views and in-place writes, on the CPU and on the device."""

import random

import pytest
import torch


def view_step(rng, x):
    """A function that makes a view, or sometimes a copy, of a tensor like `x`."""
    axis = lambda: rng.randrange(x.ndim)  # noqa: E731
    choices = [lambda t: t.unsqueeze(0), lambda t: t.reshape(-1), lambda t: t.detach()]
    choices += [
        lambda t: t.contiguous(),
        lambda t: t.clone(),
        lambda t: t * 2,
        lambda t: t.squeeze(),
    ]
    if x.ndim and x.numel():
        a, b, order = axis(), axis(), rng.sample(range(x.ndim), x.ndim)
        n = x.shape[a]
        start, step = rng.randrange(n), rng.randint(1, 3)
        length = rng.randint(0 if rng.random() < 0.05 else 1, n - start)
        factor = rng.choice([k for k in range(1, n + 1) if n % k == 0])
        choices += 2 * [
            lambda t: t.transpose(a, b),
            lambda t: t.permute(order),
            lambda t: t.select(a, start),
            lambda t: t.narrow(a, start, length),
            lambda t: t[(slice(None),) * a + (slice(start, None, step),)],
            lambda t: t.unflatten(a, (factor, -1)),
            lambda t: t.flatten(min(a, b), max(a, b)),
        ]
        choices += [
            lambda t: t.chunk(2, a)[-1],
            lambda t: t.unfold(a, max(length, 1), step),
            lambda t: t.unsqueeze(a).expand(*t.shape[:a], 3, *t.shape[a:]),
            lambda t: t.as_strided((min(n, 2),), (t.stride(a),)),
        ]
        if a != b:
            choices.append(lambda t: t.diagonal(step - 2, a, b))
    return rng.choice(choices)


def write_step(rng, x):
    number = rng.randint(-9, 9)
    other = torch.tensor([rng.randint(-9, 9) for _ in range(x.numel())], dtype=x.dtype).view(
        x.shape
    )
    choices = [
        lambda t: t.fill_(number),
        lambda t: t.zero_(),
        lambda t: t.add_(number),
        lambda t: t.neg_(),
        lambda t: t.copy_(other),
        lambda t: t.sub_(other.to(t.device), alpha=2),
        lambda t: t.masked_fill_(other.to(t.device) > 0, number),
        lambda t: t.clamp_(min=number),
        lambda t: torch.add(other.to(t.device), number, out=t),
        lambda t: t.__setitem__(other.to(t.device) > 3, number),
        lambda t: torch._foreach_add_([t], number),
    ]
    if x.ndim and len(x):
        rows = torch.tensor(rng.sample(range(len(x)), rng.randint(1, len(x))))
        choices += [
            lambda t: t.__setitem__(rows, other[rows].to(t.device)),
            lambda t: t.index_add_(0, rows.to(t.device), other[rows].to(t.device)),
            lambda t: t.cumsum_(0),
            lambda t: t.transpose_(0, -1),
        ]
    return rng.choice(choices)


def overlaps_itself(x):
    places = torch.arange(x.untyped_storage().nbytes() // x.itemsize)
    return places.as_strided(x.shape, x.stride(), x.storage_offset()).unique().numel() < x.numel()


def aliasing(pool):
    storages = [x.untyped_storage()._cdata for x in pool]
    return [storages.index(each) for each in storages]


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_does_what_it_does_on_the_cpu(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 4))]
    start = torch.randint(-99, 99, shape).to(rng.choice([torch.float32, torch.int64]))
    pools = [start], [start.to("tw")]
    for _ in range(30):
        at = rng.randrange(len(pools[0]))
        x = pools[0][at]
        if rng.random() < 0.6 and x.ndim < 7:
            step = view_step(rng, x)
            for pool in pools:
                pool.append(step(pool[at]))
        elif not overlaps_itself(x):
            step = write_step(rng, x)
            for pool in pools:
                step(pool[at])
    assert aliasing(pools[1]) == aliasing(pools[0])
    for expected, found in zip(*pools, strict=True):
        assert torch.equal(found.cpu(), expected)
        assert found.is_contiguous() == expected.is_contiguous()


def test_a_view_of_complex_numbers_aliases_their_parts():
    results = []
    for device in "cpu", "tw":
        z = torch.tensor([1 + 2j, 3 - 4j], device=device)
        z.imag.mul_(10)
        torch.view_as_real(z)[0] += 1
        z.conj()[1] = 5 + 6j
        results.append(z.cpu())
    assert torch.equal(*results)


def test_a_view_follows_its_base_through_a_resize():
    x = torch.arange(4.0, device="tw")
    view = x[1:3]
    x.resize_(8)[2] = 9
    assert view.tolist() == [1, 9]
    assert x[:4].tolist() == [0, 1, 9, 3]


def test_writing_to_a_broadcast_tensor_is_refused():
    with pytest.raises(RuntimeError, match="more than one element"):
        torch.zeros(1, device="tw").expand(3).add_(1)


def test_bits_can_be_viewed_on_the_way_to_the_client():
    x = torch.tensor([1.5, -2.0])
    assert torch.equal(x.to("tw").view(torch.int32).cpu(), x.view(torch.int32))
    with pytest.raises(NotImplementedError, match="view"):
        x.to("tw").view(torch.int32) + 1
