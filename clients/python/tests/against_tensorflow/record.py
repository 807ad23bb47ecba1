"""Writes expected.json. Run it with a Python that has TensorFlow."""

import json
from pathlib import Path

import tensorflow as tf
from cases import CASES, evaluate

lines = [f'"tensorflow": "{tf.__version__}"']
for name, (inputs, theirs, _) in CASES.items():
    results = [tf.convert_to_tensor(x).numpy() for x in evaluate(tf, theirs, inputs, tf.constant)]
    stored = [{"shape": x.shape, "data": [float(f"{v:.7g}") for v in x.flat]} for x in results]
    lines.append(f"{json.dumps(name)}: {json.dumps(stored)}")
Path(__file__).with_name("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
