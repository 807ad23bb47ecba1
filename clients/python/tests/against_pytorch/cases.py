"""What `record.py` asks of PyTorch and Optax, and the tests ask of us."""

import numpy as np

SEQUENCE, IMAGE = (2, 3, 4), (2, 4, 3, 4)
PADDING = np.array([[True, True, True], [True, True, False]])

# Our class, its arguments, and the input's shape. PyTorch's class has the same name and arguments,
# unless `record.py` says otherwise.
LAYERS = {
    "linear": ("Linear", (4, 3), {}, SEQUENCE),
    "linear without bias": ("Linear", (4, 3), {"bias": False}, SEQUENCE),
    "embedding": ("Embedding", (4, 3), {"padding_idx": -1}, None),
    "conv1d": ("Conv1d", (4, 2, 2), {"stride": 2, "padding": 1}, SEQUENCE),
    "conv2d": ("Conv2d", (4, 2, (3, 2)), {"padding": "same", "groups": 2}, IMAGE),
    "conv3d": ("Conv3d", (2, 2, 2), {"dilation": (2, 1, 1)}, (1, 3, 2, 3, 2)),
    "transposed conv1d": ("ConvTranspose1d", (4, 2, 3, 2, 1, 1), {}, SEQUENCE),
    "transposed conv2d": ("ConvTranspose2d", (4, 2, 2, 2), {"groups": 2}, IMAGE),
    "transposed conv3d": ("ConvTranspose3d", (2, 1, 2), {}, (1, 2, 2, 2, 2)),
    "max pool": ("MaxPool2d", (2, 2, 1), {}, IMAGE),
    "mean pool": ("AvgPool1d", (2, 1, 1), {}, SEQUENCE),
    "nearest": ("Upsample", (), {"scale_factor": 2}, IMAGE),
    "bilinear": ("Upsample", ((3, 5),), {"mode": "bilinear"}, IMAGE),
    "layer norm": ("LayerNorm", ((3, 4),), {}, SEQUENCE),
    "rms norm": ("RMSNorm", (4,), {}, SEQUENCE),
    "group norm": ("GroupNorm", (2, 4), {}, IMAGE),
    "instance norm": ("InstanceNorm", (4,), {"affine": True}, IMAGE),
    "batch norm": ("BatchNorm", (4,), {"momentum": 0.3}, IMAGE),
    "gelu": ("GELU", ("tanh",), {}, SEQUENCE),
    "flatten": ("Flatten", (), {}, SEQUENCE),
    "attention": ("MultiHeadAttention", (4, 2), {}, SEQUENCE),
    "block": ("TransformerBlock", (4, 2, 6, 0.0), {}, SEQUENCE),
    "pre-norm block": ("TransformerBlock", (4, 2, 6, 0.0, "gelu"), {"norm_first": True}, SEQUENCE),
    "lstm": ("LSTM", (4, 2, 2), {"bidirectional": True}, SEQUENCE),
    "gru": ("GRU", (4, 3), {"bias": False}, SEQUENCE),
    "padded gru": ("GRU", (4, 2), {"bidirectional": True}, SEQUENCE),
    # These two are recorded from `transformers` and `peft`.
    "rotary attention": (
        "MultiHeadAttention",
        (8, 2),
        {"bias": False, "num_kv_heads": 1},
        (2, 3, 8),
    ),
    "lora": ("LoRA", (), {"rank": 2, "alpha": 6}, SEQUENCE),
}

LABELS = np.array([[0, 3, -100], [1, 1, 2]])
WEIGHT = np.float32([0.5, 2, 1, 3])
PROBABILITIES = np.random.default_rng(0).dirichlet(np.ones(4), (2, 3)).astype("float32")
LOSSES = {
    "plain": (LABELS, {}),
    "ignored class": (LABELS % 4, {"ignore_index": 1, "reduction": "sum"}),
    "weighted": (LABELS, {"weight": WEIGHT}),
    "smoothed": (LABELS, {"label_smoothing": 0.2, "reduction": "none"}),
    "weighted and smoothed": (LABELS, {"weight": WEIGHT, "label_smoothing": 0.1}),
    "probabilities": (PROBABILITIES, {"weight": WEIGHT, "label_smoothing": 0.1}),
}

STEPS = 6
SHAPES = {"wide": (2, 3), "tall": (3, 2), "bias": (3,)}
OPTIMIZERS = {
    "sgd": ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    "adam": ("Adam", {"lr": 0.1, "weight_decay": 0.1}),
    "adamw": ("AdamW", {"lr": 0.1, "betas": (0.8, 0.9)}),
    "rmsprop": ("RMSprop", {}),
    "centered rmsprop": ("RMSprop", {"centered": True, "weight_decay": 0.1}),
    "rmsprop with momentum": ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    "lion": ("Lion", {"lr": 0.1, "weight_decay": 0.2}),
    "adafactor": ("Adafactor", {"lr": 0.5, "weight_decay": 0.1}),
    "muon": ("Muon", {"lr": 0.1}),
    "muon as adamw": ("Muon", {"lr": 0.1, "nesterov": False, "adjust_lr_fn": "match_rms_adamw"}),
    "complex adam": ("Adam", {"lr": 0.1}),
    # With a schedule, groups, clipping, accumulation and an average.
    "everything": ("AdamW", {}),
}

# Our function and its arguments.
SCHEDULES = {
    "linear": ("linear_schedule", (1.0, 0.2, 7)),
    "polynomial": ("linear_schedule", (1.0, 0.2, 7, 2.5)),
    "cosine": ("cosine_decay", (2.0, 9, 0.5)),
    "exponential": ("exponential_decay", (1.0, 0.5, 3)),
    "steps": ("step_decay", (1.0, 0.5, 3)),
    "piecewise": ("join_schedules", ([1.0, 0.5, 0.05], [2, 7])),
    "warm-up": ("warmup_cosine", (1.0, 3, 10, 0.1)),
}
COUNTS = np.arange(13)


def values(shape, seed, is_complex=False):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape)).astype("float32")
    return real + 1j * imaginary if is_complex else real


def input_of(name):
    shape = LAYERS[name][-1]
    return values(shape, 0) if shape else np.array([[0, 3, 1], [1, 1, 2]])


def parameters_at(step, name):
    """At step 0, the parameters. After that, their gradients."""
    return {
        key: values(shape, (step, at), "complex" in name)
        for at, (key, shape) in enumerate(SHAPES.items())
    }
