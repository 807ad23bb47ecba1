"""Needs TensorFlow, and a server or `tensorwire` on PATH for `check`.

`record` has TensorFlow write the fixtures in fixtures/tensorflow. `check` has it read what this
release writes, and what fixtures/ours keeps of the first; `keep` writes the latter's missing files.
"""

import os
import shutil
import sys
import tempfile

import ml_dtypes
import numpy as np
import tensorflow as tf
from samples import FIXTURES, GRID, STRINGS, assert_same_bits, samples

import tensorwire as tw


def write(prefix, rows):
    names, slices, values = zip(*rows, strict=True)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=values)


def record():
    folder = FIXTURES / "tensorflow"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.chdir(folder)
    values = samples("tensorflow")
    values["bfloat16"] = values["bfloat16"].astype(ml_dtypes.bfloat16)
    write("dtypes", [(name, "", tf.constant(value)) for name, value in values.items()])
    quantised = tf.constant([-3, 4], tf.qint8)
    write("strings", [("grid", "", STRINGS), ("one", "", b"x"), ("quantised", "", quantised)])

    parts = [
        [
            ("rows", "70 6 3 0,65:-:-", GRID[:65]),
            ("columns", "70 6 3 -:0,1:-", GRID[:, :1].astype(np.float16)),
            ("blocks", "70 6 3 0,2:-:0,2", GRID[:2, :, :2].astype(np.int64)),
        ],
        [
            ("rows", "70 6 3 65,5:-:-", GRID[65:]),
            ("columns", "70 6 3 -:1,5:-", GRID[:, 1:].astype(np.float16)),
            ("blocks", "70 6 3 0,2:-:2,1", GRID[:2, :, 2:].astype(np.int64)),
        ],
        [("blocks", "70 6 3 2,68:-:-", GRID[2:].astype(np.int64))],
    ]
    for at, rows in enumerate(parts):
        write(f"parts/{at}", rows)
    prefixes = [f"parts/{at}" for at in range(len(parts))]
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=prefixes, destination_prefix="partitioned")
    write("uncovered", parts[0][:1])

    weight = tf.Variable([0.0, 0.0])
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(weight=weight), "run", 2, None, "modèle"
    )
    for step in range(1, 4):
        weight.assign([step, -step])
        manager.save(step)


def ours(format):
    return {
        name: tw.asarray(value, dtype=tw.bfloat16 if name == "bfloat16" else None)
        for name, value in samples(format).items()
    }


def read(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def check_samples(prefix):
    found = read(prefix)
    assert found["bfloat16"].dtype == ml_dtypes.bfloat16
    assert found.pop("strings").tolist() == STRINGS.tolist()
    found["bfloat16"] = found["bfloat16"].astype(np.float32)
    assert_same_bits(found, samples("tensorflow"))


def check():
    check_samples(FIXTURES / "ours" / "bundle")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # A bundle that replaces another has a different count of shards.
        for _ in range(3):
            tw.io.save("bundle", {**ours("tensorflow"), "strings": STRINGS}, "tensorflow")
            check_samples("bundle")
        many = {f"{at}/{'long name ' * 10}": np.array([at]) for at in range(6000)}
        tw.io.save("many", many, "tensorflow")
        assert_same_bits(read("many"), many)
        write("many", [(name, "", value) for name, value in many.items()])
        assert_same_bits(tw.io.load("many"), many)

        weight = tw.Variable([0.0])
        manager = tw.io.CheckpointManager("run", {"weight": weight}, keep=2)
        for step in range(1, 4):
            weight.assign(float(step))
            manager.save(step)
        state = tf.train.get_checkpoint_state("run")
        assert list(state.all_model_checkpoint_paths) == ["run/ckpt-2", "run/ckpt-3"]
        assert read("run")["weight"].tolist() == [3.0]
    print(f"TensorFlow {tf.__version__} read it all")


def keep():
    folder = FIXTURES / "ours"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    saves = {
        "bundle.index": lambda _: tw.io.save(
            "bundle", {**ours("tensorflow"), "strings": STRINGS}, "tensorflow"
        ),
        "one.safetensors": lambda name: tw.io.save(name, ours("safetensors")),
        "model.safetensors.index.json": lambda name: tw.io.save(
            name, ours("safetensors"), shard_bytes=256
        ),
        "arrays.npz": lambda name: tw.io.save(name, ours("npz")),
        "array.npy": lambda name: tw.io.save(name, ours("npy")["float32"]),
        "run": lambda name: (
            tw.random.seed(5),
            tw.io.CheckpointManager(name, {"weight": tw.Variable([1.0, 2.0])}).save(7),
        ),
    }
    for name, save in saves.items():
        if not (folder / name).exists():
            save(name)


if __name__ == "__main__":
    {"record": record, "check": check, "keep": keep}[sys.argv[1]]()
