"""Writes `expected.npz`. It needs torch, transformers, peft and optax."""

from pathlib import Path
from unittest import mock

import cases
import jax
import numpy as np
import optax
import peft
import torch
from transformers import LlamaConfig
from transformers.models.llama import modeling_llama

jax.config.update("jax_enable_x64", True)
torch.manual_seed(0)
nn, found = torch.nn, {}

CLASSES = {
    "InstanceNorm": "InstanceNorm2d",
    "BatchNorm": "BatchNorm2d",
    "MultiHeadAttention": "MultiheadAttention",
    "TransformerBlock": "TransformerEncoderLayer",
}


def keep(prefix, tensors):
    for name, x in tensors.items():
        found[f"{prefix}/{name}"] = np.array(x.detach().numpy() if torch.is_tensor(x) else x)


def layer_and_call(name):
    kind, args, kwargs, _ = cases.LAYERS[name]
    padding, later = ~torch.tensor(cases.PADDING), torch.ones(3, 3).triu(1)
    if name == "lora":
        model = peft.inject_adapter_in_model(
            peft.LoraConfig(r=2, lora_alpha=6, target_modules=["0"]), nn.Sequential(nn.Linear(4, 3))
        )
        return model[0], model[0]
    if name == "rotary attention":
        sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_key_value_heads": 1}
        config = LlamaConfig(**sizes, attn_implementation="eager")
        layer, turn = (
            modeling_llama.LlamaAttention(config, 0),
            modeling_llama.LlamaRotaryEmbedding(config),
        )
        return layer, lambda x: layer(x, turn(x, torch.arange(3)[None]), later * -1e30)[0]
    if kind in ("MultiHeadAttention", "TransformerBlock", "LSTM", "GRU"):
        kwargs = {**kwargs, "batch_first": True}
    layer = getattr(nn, CLASSES.get(kind, kind))(*args, **kwargs)

    def padded(x):
        packed = nn.utils.rnn.pack_padded_sequence(x, cases.PADDING.sum(1), batch_first=True)
        outputs, last = layer(packed)
        return nn.utils.rnn.pad_packed_sequence(outputs, batch_first=True)[0], last

    calls = {
        "attention": lambda x: layer(x, x * 2, x + 1, key_padding_mask=padding)[0],
        "pre-norm block": lambda x: layer(x, later.bool()),
        "lstm": lambda x: layer(
            x, (x.new_ones(4, 2, 2), x[:, 0].T.reshape(4, 2, 1).expand(4, 2, 2))
        ),
        "padded gru": padded,
    }
    if kind.startswith(("Conv", "Max", "Avg", "Up", "Group", "Instance", "Batch")):
        return layer, lambda x: layer(x.movedim(-1, 1)).movedim(1, -1)
    return layer, calls.get(name, layer)


def ours(name):
    return (
        name.replace("o_proj", "out_proj").replace("base_layer.", "").replace(".default.weight", "")
    )


for name in cases.LAYERS:
    layer, call = layer_and_call(name)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.7)
    keep(f"{name}/state", {ours(key): x for key, x in layer.state_dict().items()})
    x = torch.tensor(cases.input_of(name))
    x.requires_grad_(x.is_floating_point())
    outputs = torch.utils._pytree.tree_leaves(call(x))
    sum((y * torch.tensor(cases.values(y.shape, 1))).sum() for y in outputs).backward()
    keep(f"{name}/outputs", dict(enumerate(outputs)))
    named = [*layer.named_parameters(), ("x", x)]
    keep(f"{name}/gradients", {ours(key): p.grad for key, p in named if p.grad is not None})
    if name == "batch norm":
        layer.eval()
        keep(f"{name}/after", {**layer.state_dict(), "output": call(x)})

for name, (labels, options) in cases.LOSSES.items():
    logits = torch.tensor(cases.values(cases.SEQUENCE, 0), requires_grad=True)
    given = {key: torch.tensor(x) if key == "weight" else x for key, x in options.items()}
    targets = torch.tensor(labels)
    targets = targets.movedim(-1, 1) if targets.ndim == 3 else targets
    loss = nn.functional.cross_entropy(logits.movedim(-1, 1), targets, **given)
    loss.sum().backward()
    keep(f"loss {name}", {"value": loss, "gradient": logits.grad})


def by_optax(name, settings):
    params = cases.parameters_at(0, name)
    optimizer = optax.lion(settings["lr"], weight_decay=settings["weight_decay"])
    state = optimizer.init(params)
    for step in range(1, cases.STEPS + 1):
        updates, state = optimizer.update(cases.parameters_at(step, name), state, params)
        params = optax.apply_updates(params, updates)
    return params


def everything(params):
    model = nn.ParameterDict(params)
    groups = [
        {"params": [model["wide"]]},
        {"params": [model["tall"]], "lr": 0.2},
        {"params": [model["bias"]], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.1, weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    utils = torch.optim.swa_utils
    average = utils.AveragedModel(model, multi_avg_fn=utils.get_ema_multi_avg_fn(0.7))
    for call in range(1, cases.STEPS + 1):
        for key, gradient in cases.parameters_at(call, "").items():
            # The bias misses half of the first step, and all of the second.
            if key != "bias" or call not in (2, 3, 4):
                (model[key] * torch.tensor(gradient)).sum().div(2).backward()
        if call % 2 == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 2.5)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            average.update_parameters(model)
    keep("average", dict(average.module))
    return params


def by_pytorch(name, kind, settings):
    params = {key: nn.Parameter(torch.tensor(x)) for key, x in cases.parameters_at(0, name).items()}
    if name == "everything":
        return everything(params)
    wide, tall, bias = params.values()
    optimizers = [
        getattr(torch.optim, kind)([wide, tall, bias][: 2 if kind == "Muon" else 3], **settings)
    ]
    if kind == "Muon":
        optimizers.append(torch.optim.AdamW([bias], settings["lr"], weight_decay=0.1))
    for step in range(1, cases.STEPS + 1):
        for key, gradient in cases.parameters_at(step, name).items():
            params[key].grad = torch.tensor(gradient)
        # PyTorch orthogonalises in bfloat16, whose rounding would hide a small mistake.
        with mock.patch.object(torch, "bfloat16", torch.float32):
            for optimizer in optimizers:
                optimizer.step()
    return params


for name, (kind, settings) in cases.OPTIMIZERS.items():
    keep(name, by_optax(name, settings) if kind == "Lion" else by_pytorch(name, kind, settings))

schedules = {
    "linear": optax.linear_schedule(1.0, 0.2, 7),
    "polynomial": optax.polynomial_schedule(1.0, 0.2, 2.5, 7),
    "cosine": optax.cosine_decay_schedule(2.0, 9, alpha=0.25),
    "exponential": optax.exponential_decay(1.0, 3, 0.5),
    "steps": optax.exponential_decay(1.0, 3, 0.5, staircase=True),
    "piecewise": optax.piecewise_constant_schedule(1.0, {2: 0.5, 7: 0.1}),
    "warm-up": optax.warmup_cosine_decay_schedule(0.0, 1.0, 3, 10, 0.1),
}
keep("schedule", {name: schedule(cases.COUNTS) for name, schedule in schedules.items()})

np.savez_compressed(Path(__file__).with_name("expected.npz"), **found)
