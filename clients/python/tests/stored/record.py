"""Has a release write what its users may have stored, for `test_stored_by_releases.py`.

    PYTHONPATH=RELEASE/clients/python:RELEASE/clients/python/tests python record.py FOLDER

RELEASE is a built checkout. Its own client, server and op rows do the writing.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import op_rows
import test_ops
from conftest import running_server
from programs import PROGRAMS
from samples import Holder

import tensorwire as tw

SAMPLES_OF_AN_OP = 5


def call_of(row, sample, gradient):
    """A function that gives a list, its inputs, and NumPy's results or else the eager gradient."""
    arrays, call = test_ops.bind(row, sample)

    def values(*xs):
        results = call(*xs)
        return list(results) if isinstance(results, tuple | list) else [results]

    def gradients(*xs):
        sources = [x for x in xs if x.dtype == tw.float64]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            loss = sum(
                tw.sum(tw.sin(tw.real(y))) for y in values(*xs) if y.dtype in test_ops.PRECISE
            )
        return [each for each in tape.gradient(loss, sources) if each is not None]

    if gradient:
        return gradients, arrays, [x.numpy() for x in gradients(*map(tw.asarray, arrays))]
    expected = row.reference(*sample.args, **sample.kwargs)
    return values, arrays, list(expected) if isinstance(expected, tuple | list) else [expected]


def op_calls():
    """For each op, small samples that differ in their attrs, and one gradient."""
    for name, row in op_rows.ROWS.items():
        usable = [x for x in row.samples if not x.message]
        sizes = {id(x): sum(a.size for a in test_ops.bind(row, x)[0]) for x in usable}
        usable = [x for x in usable if sizes[id(x)] <= max(600, min(sizes.values()))]
        distinct = {}
        for sample in usable:
            plain = [x for x in sample.args if not isinstance(x, np.ndarray | list)]
            distinct.setdefault(
                repr([[x for x in plain if not callable(x)], sample.kwargs]), sample
            )
        for at, sample in enumerate(list(distinct.values())[:SAMPLES_OF_AN_OP]):
            yield f"{name}.{at}", row, sample, False
        for sample in usable if name in test_ops.DIFFERENTIABLE else []:
            if sample.smooth and any(a.dtype == "float64" for a in test_ops.bind(row, sample)[0]):
                yield f"{name}.gradient", row, sample, True
                break


def record_functions(root, target):
    calls = {f"program.{each.__name__}": each() for each in PROGRAMS}
    for name, row, sample, gradient in op_calls():
        f, arrays, expected = call_of(row, sample, gradient)
        specs = [tw.TensorSpec([None] * a.ndim, a.dtype) for a in arrays]
        calls[name] = f, specs, arrays, expected
    archive = {}
    for name, (f, specs, inputs, expected) in calls.items():
        try:
            tw.publish(name, f, *specs)
            tw.published(name)(*inputs)
        except tw.Error as error:
            print(f"the release cannot serve {name}: {error}")
            continue
        file = root / ".tensorwire" / "functions" / name / "1.twfn"
        # These name a device of this server, so the release cannot call them after a restart.
        if b"parallel(" in file.read_bytes():
            continue
        archive[f"{name}/file"] = np.frombuffer(file.read_bytes(), np.uint8)
        archive |= {f"{name}/inputs/{at}": x for at, x in enumerate(inputs)}
        archive |= {f"{name}/outputs/{at}": x for at, x in enumerate(expected)}
    np.savez_compressed(target / "functions.npz", **archive)


def record_checkpoints(target):
    """Each is saved over another, which changes the names of its files."""
    for turn in range(2):
        values = {"a": np.arange(4, dtype="float32") + turn, "b": {"c": np.int64([turn] * 3)}}
        tw.io.save(target / "replaced" / "bundle", values, "tensorflow")
        tw.io.save(target / "replaced" / "model.safetensors.index.json", values, shard_bytes=16)
    notes = {"epoch": 3, "name": "é", "losses": [at / 10 for at in range(12)], "by/id": {7: 0.5}}
    tw.io.CheckpointManager(target / "notes", {"held": Holder({**notes, "unused": []})}).save(1)
    progress = {"epoch": 3, "loss": 0.1, "done": True, "seen": [np.int16([1, 2]), tw.ones(2)]}
    weight = tw.Variable([0.0, 0.0])
    manager = tw.io.CheckpointManager(
        target / "run", {"w": weight, "progress": Holder(progress)}, keep=2
    )
    tw.random.seed(5)
    for step in (10, 30, 20):
        weight.assign([step, -step])
        manager.save(step)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_server("--storage", scratch, "--storage", folder) as server,
        tw.connect(server.url),
    ):
        record_checkpoints(folder)
        record_functions(Path(scratch), folder)
