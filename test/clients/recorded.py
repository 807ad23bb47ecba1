"""Prints, as JSON, what the Python tests recorded from PyTorch and Optax, with its inputs."""

import json
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[2] / "clients/python/tests/against_pytorch"
sys.path.append(str(FOLDER))

import cases  # noqa: E402

arrays = {}
for name, array in np.load(FOLDER / "expected.npz").items():
    prefix, is_joined, kind = name.partition("in_proj_")
    if is_joined:
        parts = zip("qkv", np.split(array, 3), strict=True)
        arrays.update({f"{prefix}{part}_proj.{kind}": x for part, x in parts})
    elif array.dtype.kind != "c":
        arrays[name] = array
    if "/outputs/" in name:
        arrays[name.replace("/outputs/", "/upstreams/")] = cases.values(array.shape, 1)
for name in cases.LAYERS:
    arrays[f"{name}/input/x"] = cases.input_of(name)
for step in range(cases.STEPS + 1):
    arrays.update({f"step {step}/{key}": x for key, x in cases.parameters_at(step, "").items()})

fields = {name: (x.dtype.name, x.shape, x.ravel().tolist()) for name, x in arrays.items()}
json.dump(fields, sys.stdout)
