"""What release 0.1.0 wrote opens whole. `stored/record.py` had it write the files."""

import collections
import shutil

import numpy as np
import pytest
from conftest import running_server
from stored import optimizers
from stored.samples import FIXTURES

import tensorwire as tw

RELEASE = FIXTURES / "0.1.0"
FAMILIES = {
    "programs": lambda name: name.startswith("program."),
    "gradients": lambda name: name.endswith(".gradient"),
    "ops": lambda name: name[-1].isdigit(),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return shutil.copytree(RELEASE, tmp_path_factory.mktemp("storage"), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def server(root):
    with running_server("--storage", root) as process:
        yield process


@pytest.fixture(scope="module")
def calls(root):
    found = collections.defaultdict(lambda: collections.defaultdict(list))
    with np.load(RELEASE / "functions.npz") as archive:
        for key, array in archive.items():
            name, part, *_ = key.split("/")
            found[name][part].append(array)
    for name, parts in found.items():
        folder = root / ".tensorwire" / "functions" / name
        folder.mkdir(parents=True)
        (folder / "1.twfn").write_bytes(parts["file"][0])
    return found


def assert_close(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        return np.testing.assert_array_equal(got, expected)
    tolerance = np.finfo(expected.dtype).eps ** 0.6
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_published_functions_give_their_results(calls, family):
    names, failures = list(filter(FAMILIES[family], calls)), {}
    assert len(names) > 10
    for name in names:
        try:
            results = tw.published(name)(*calls[name]["inputs"])
            for got, expected in zip(results, calls[name]["outputs"], strict=True):
                assert_close(got, expected)
        except (AssertionError, tw.Error) as error:
            failures[name] = error
    assert not failures, "\n".join(f"{name}: {error}" for name, error in failures.items())


@pytest.mark.parametrize("name", ["bundle", "model.safetensors.index.json"])
def test_checkpoints_that_replaced_others(name):
    def loaded():
        return {key: x.tolist() for key, x in tw.io.load(f"replaced/{name}").items()}

    assert loaded() == {"a": [1, 2, 3, 4], "b/c": [1, 1, 1]}
    tw.io.save(f"replaced/{name}", {"a": 5}, "tensorflow" if name == "bundle" else None)
    assert loaded() == {"a": 5}


class Progress:
    def __init__(self):
        self.state = {
            "epoch": 0,
            "loss": 0.0,
            "done": False,
            "seen": [np.int16([0, 0]), tw.zeros(2)],
        }

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def test_a_run_resumes():
    weight, progress = tw.Variable([0.0, 0.0]), Progress()
    manager = tw.io.CheckpointManager("run", {"w": weight, "progress": progress}, keep=2)
    assert (manager.steps, manager.restore(), weight.tolist()) == ([30, 20], 20, [20, -20])
    array, tensor = progress.state.pop("seen")
    assert repr(progress.state) == repr({"epoch": 3, "loss": 0.1, "done": True})
    assert (repr(array), tensor.tolist()) == (repr(np.int16([1, 2])), [1, 1])
    assert tw.random.get_state().tolist() == [5, 0]
    manager.save(40)
    assert manager.steps == [20, 40]


@pytest.mark.parametrize("name", optimizers.KINDS)
@pytest.mark.parametrize("through", ["manager", "file"])
def test_an_optimiser_resumes(name, through):
    params, optimizer = optimizers.fresh(name)
    if through == "manager":
        tw.io.CheckpointManager(f"optimizers/{name}", [params, optimizer]).restore()
    else:
        tw.io.CheckpointManager(f"optimizers/{name}", [params]).restore()
        optimizer.load_state_dict(tw.io.load(f"optimizers/{name}.safetensors"))
    with np.load(RELEASE / "optimizers" / f"{name}.npz") as expected:
        for got, then in zip(optimizers.train(params, optimizer), expected.values(), strict=True):
            assert_close(got, then)
