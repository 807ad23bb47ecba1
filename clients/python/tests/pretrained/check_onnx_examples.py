"""Downloads 140M, so `.ci/run` names it and `npm test` does not collect it."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import sklearn.datasets
from conftest import ROOT, running_server
from resnet import resnet18
from scipy.special import softmax
from test_examples import output_of

import onnx
import tensorwire as tw

FLAG, COMMAND, REPLY = re.search(
    r"^npm start -- --model (\S+) &\n(curl .*)\n# (.*)", (ROOT / "README.md").read_text(), re.M
).groups()


@pytest.fixture(scope="module")
def server(data_folder):
    with running_server("--model", FLAG, "--storage", "hf://Xenova/all-MiniLM-L6-v2") as process:
        yield process


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_readme_gets_its_reply(server):
    command = COMMAND.replace("localhost:7420", server.url.removeprefix("http://"))
    # The README shows only the first digits of a number.
    pattern = re.escape(REPLY).replace(re.escape("..."), r"\d*")
    assert re.fullmatch(pattern, subprocess.check_output(command, shell=True, text=True))


def test_embeddings_are_those_of_sentence_transformers(server, monkeypatch):
    monkeypatch.setenv("TENSORWIRE_URL", server.url)
    expected = json.loads(Path(__file__).with_name("embeddings.json").read_text())
    vectors = example("embeddings")["embed"](list(expected))
    np.testing.assert_allclose(vectors[:, :8], list(expected.values()), atol=2e-6)
    assert "router" in output_of(server, "examples/embeddings.py").splitlines()[0]


def test_a_flower_is_classified_as_in_onnx_runtime(server, tmp_path):
    model, image = tmp_path / "resnet.onnx", Path(sklearn.datasets.__path__[0], "images/flower.jpg")
    onnx.save(resnet18(), model)
    lines = output_of(server, "examples/classify_image.py", model, image).splitlines()
    pixels = example("classify_image")["pixels_of"](image)
    [[logits]] = onnxruntime.InferenceSession(model).run(None, {"pixels": pixels})
    chances = [float(line.split()[0]) for line in lines]
    np.testing.assert_allclose(chances, np.sort(softmax(logits))[:-6:-1], atol=2e-4)
    assert any("daisy" in line for line in lines)


def test_a_model_is_fine_tuned_and_exported(tmp_path, monkeypatch, capsys):
    tuning, target = example("fine_tune"), tmp_path / "tenses.onnx"
    before = {name: x.numpy() for name, x in tuning["encoder"].variables.items()}
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", "--to", str(target)])
    tuning["main"]()
    assert float(capsys.readouterr().out.split()[-1]) >= 0.9
    assert all((x.numpy() != before[name]).any() for name, x in tuning["encoder"].variables.items())

    onnx.checker.check_model(target, full_check=True)
    tokens = tuning["questions"](["it snow"])[0][:, :8]
    [got] = onnxruntime.InferenceSession(target).run(None, {"input_ids": tokens})
    np.testing.assert_allclose(got, tuning["logits"](tw.asarray(tokens)), atol=1e-4)
