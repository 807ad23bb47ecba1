"""Layers, losses, optimisers and schedules give what `against_pytorch/record.py` recorded."""

from pathlib import Path

import numpy as np
import pytest
from against_pytorch import cases

import tensorwire as tw
from tensorwire._nest import flatten

with np.load(Path(cases.__file__).with_name("expected.npz")) as archive:
    RECORDED = dict(archive)

MODES = pytest.mark.parametrize(
    "mode", [pytest.param(lambda f: f, id="eager"), pytest.param(tw.function, id="traced")]
)
CALLS = {
    "attention": lambda layer, x: layer(x, x * 2, x + 1, key_mask=cases.PADDING),
    "rotary attention": lambda layer, x: layer(x, causal=True),
    "pre-norm block": lambda layer, x: layer(x, causal=True),
    "lstm": lambda layer, x: layer(x, (tw.ones((4, 2, 2)), x[:, 0].T[..., None])),
    "padded gru": lambda layer, x: layer(x, mask=cases.PADDING),
}


def recorded(prefix):
    start = f"{prefix}/"
    return {key.removeprefix(start): x for key, x in RECORDED.items() if key.startswith(start)}


def assert_close(got, expected):
    assert got.keys() == expected.keys()
    for name, x in expected.items():
        assert got[name].shape == x.shape
        tolerance = 1e-5 * np.abs(x).max(initial=1)
        np.testing.assert_allclose(got[name].numpy(), x, atol=tolerance, rtol=0, err_msg=name)


def loaded(name):
    kind, args, kwargs, _ = cases.LAYERS[name]
    if name == "lora":
        args = [tw.nn.Linear(4, 3)]
    if name == "rotary attention":
        kwargs = {**kwargs, "rope": tw.nn.RoPE()}
    layer = getattr(tw.nn, kind)(*args, **kwargs)
    layer.load_state_dict(recorded(f"{name}/state"))
    return layer, CALLS.get(name, lambda layer, x: layer(x))


@pytest.mark.parametrize("name", cases.LAYERS)
def test_a_layer_and_its_gradients(name):
    (layer, call), x = loaded(name), tw.asarray(cases.input_of(name))
    with tw.GradientTape() as tape:
        tape.watch(x)
        outputs = flatten(call(layer, x))[0]
        loss = sum(tw.sum(y * cases.values(y.shape, 1)) for y in outputs)
    of_layer, of_x = tape.gradient(loss, [layer, x])
    assert_close({str(at): y for at, y in enumerate(outputs)}, recorded(f"{name}/outputs"))
    expected = recorded(f"{name}/gradients")
    for prefix, module in layer.named_modules():
        module._adapt(expected, prefix and f"{prefix}.")
    assert_close(dict(of_layer.named_parameters(), **{} if of_x is None else {"x": of_x}), expected)
    if name == "batch norm":
        assert_close({**layer.state_dict(), "output": layer.eval()(x)}, recorded(f"{name}/after"))


def test_a_padding_mask_is_never_read_as_one_of_queries_and_keys():
    layer, x = loaded("attention")[0], cases.input_of("attention")
    # As many rows as queries, so that [batch, keys] would broadcast.
    rows = [0, 1, 1]
    x, padding, expected = x[rows], cases.PADDING[rows], recorded("attention/outputs")["0"][rows]
    for masks in {"key_mask": padding.astype("int64")}, {"mask": padding[:, None, None]}:
        assert_close({0: layer(x, x * 2, x + 1, **masks)}, {0: expected})
    for mask in padding, padding[:, None]:
        with pytest.raises(ValueError, match=r"needs all 4 axes .* as the key mask"):
            layer(x, mask=mask)
    free = [tw.TensorSpec([None, None, 4]), tw.TensorSpec([None, None], tw.bool)]
    traced = tw.function(lambda x, mask: layer(x, x * 2, x + 1, key_mask=mask), free)
    assert_close({0: traced(x, padding)}, {0: expected})
    with pytest.raises(ValueError, match="layer_mask"):
        traced(x, padding[:, :1])


@pytest.mark.parametrize("name", ["rotary attention", "gru", "batch norm", "group norm", "flatten"])
def test_a_layer_in_a_trace_that_knows_only_the_features(name):
    (layer, call), x = loaded(name), cases.input_of(name)
    weights = [tw.asarray(cases.values(y.shape, 1)) for y in recorded(f"{name}/outputs").values()]

    def loss(layer, x):
        return sum(tw.sum(y * w) for y, w in zip(flatten(call(layer, x))[0], weights, strict=True))

    spec = tw.TensorSpec([None] * (x.ndim - 1) + [x.shape[-1]])
    of_layer, of_x = tw.function(lambda x: tw.grad(loss, (0, 1))(layer, x), [spec])(x)
    assert_close(dict(of_layer.named_parameters(), x=of_x), recorded(f"{name}/gradients"))


@MODES
def test_a_cache_gives_the_same_token_by_token(mode):
    (layer, _), cache = loaded("rotary attention"), {}
    x = tw.asarray(cases.input_of("rotary attention"))
    step = mode(lambda x, cache: layer(x, causal=True, cache=cache))
    outputs = tw.concat([step(x[:, :2], cache), step(x[:, 2:], cache)], axis=1)
    assert_close({"0": outputs}, recorded("rotary attention/outputs"))
    assert cache["keys"].shape == (2, 1, 3, 4)


def test_a_merged_lora_gives_the_same():
    model = tw.nn.merge_lora(tw.nn.Sequential(loaded("lora")[0]))
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
    assert_close({"0": model(cases.input_of("lora"))}, recorded("lora/outputs"))


@pytest.mark.parametrize("name", cases.LOSSES)
def test_cross_entropy(name):
    labels, options = cases.LOSSES[name]
    logits = tw.Variable(cases.values(cases.SEQUENCE, 0))
    with tw.GradientTape() as tape:
        loss = tw.nn.cross_entropy(logits, labels, **options)
    assert_close({"value": loss, "gradient": tape.gradient(loss, logits)}, recorded(f"loss {name}"))


def variables(name):
    return {key: tw.Variable(x) for key, x in cases.parameters_at(0, name).items()}


@pytest.mark.parametrize("name", [name for name in cases.OPTIMIZERS if name != "everything"])
def test_an_optimiser(name):
    (kind, settings), params = cases.OPTIMIZERS[name], variables(name)
    optimizer = getattr(tw.optim, kind)(params, **settings)
    for step in range(1, cases.STEPS + 1):
        optimizer.step(cases.parameters_at(step, name))
    assert_close(params, recorded(name))


@MODES
def test_all_the_options_together_and_resumed_between_any_two_calls(mode):
    params, state = variables(""), None
    for call in range(1, cases.STEPS + 1):
        optimizer = tw.optim.AdamW(
            params,
            tw.optim.cosine_decay(0.1, 4),
            weight_decay=0.5,
            groups={"t*l": {"lr_scale": 2}, ("bias", "*l"): {"weight_decay": 0}},
            clip_norm=2.5,
            accumulate=2,
            average=0.7,
        )
        optimizer.load_state_dict(state or optimizer.state_dict())
        missing = {"bias": None} if call in (2, 3, 4) else {}
        mode(optimizer.step)({**cases.parameters_at(call, ""), **missing})
        state = optimizer.state_dict()
    with optimizer.averaged():
        assert_close(params, recorded("average"))
    assert_close(params, recorded("everything"))
    assert float(optimizer.lr) == pytest.approx(0.05 * (1 + np.cos(np.pi * 3 / 4)))


@pytest.mark.parametrize("name", cases.SCHEDULES)
def test_a_schedule(name):
    function, args = cases.SCHEDULES[name]
    rates = getattr(tw.optim, function)(*args)(cases.COUNTS)
    np.testing.assert_allclose(rates.numpy(), RECORDED[f"schedule/{name}"], rtol=1e-6)
