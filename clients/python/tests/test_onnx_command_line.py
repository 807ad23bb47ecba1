"""`serve --model` and `inspect`, on small models."""

import json
import subprocess

import numpy as np
import onnx.parser
import pytest
from conftest import SERVER
from openai import OpenAI
from tokenizers import Tokenizer, models, pre_tokenizers

import onnx
import tensorwire as tw

AFFINE = """
    <ir_version: 8, opset_import: ["": 17], producer_name: "by hand">
    affine (float[batch, 2] x) => (float[batch, 2] y) <float[2] w = {2, 3}> {
        scaled = Mul(x, w)
        once = Add(scaled, w)
        y = Add(once, w)
    }
"""

ENCODER = """
    <ir_version: 8, opset_import: ["": 17]>
    encoder (int64[batch, length] input_ids) => (float[batch, length, 2] last_hidden_state)
    <float[3, 2] table = {0, 0, 3, 4, 5, 12}> {
        last_hidden_state = Gather(table, input_ids)
    }
"""


def saved(text, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def tensorwire(*arguments):
    return subprocess.run([SERVER, *arguments], capture_output=True, text=True, timeout=60)


def test_models_are_served_with_the_tokenizer_above_them(start_server, tmp_path):
    affine = saved(AFFINE, tmp_path / "an affine.onnx")
    repository = saved(ENCODER, tmp_path / "words" / "onnx" / "model.onnx").parents[1]
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(repository / "tokenizer.json"))
    (repository / "1_Pooling").mkdir()
    (repository / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')

    server = start_server("--model", f"affine={affine}", "--model", f"words={repository.as_uri()}")
    with tw.connect(server.url):
        assert tw.published("affine")(x=[[1.0, 10.0]])["y"].tolist() == [[6, 36]]
        with pytest.raises(tw.Error, match="no storage"):
            tw.io.stat(affine)
    client = OpenAI(base_url=f"{server.url}/v1", api_key="none")
    [first] = client.embeddings.create(model="words", input="a b").data
    np.testing.assert_allclose(first.embedding, [0.6, 0.8], 1e-6)


@pytest.mark.slow
def test_a_bad_model_stops_the_start(tmp_path):
    for flag, message in [
        ("model.onnx", "Expected NAME=URI"),
        (f"m={tmp_path}/absent.onnx", "absent.onnx: it does not exist"),
        (f"m={tmp_path}", "none of model.onnx, onnx/model.onnx"),
        (f"m={saved(AFFINE.replace('Mul', 'Blend'), tmp_path / 'odd.onnx')}", '"Blend"'),
    ]:
        done = tensorwire("serve", "--port", "0", "--model", flag)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr


def test_inspect_describes_a_model(tmp_path):
    path = saved(AFFINE, tmp_path / "affine.onnx")
    done = tensorwire("inspect", path)
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "producer  by hand",
        "opsets    ai.onnx 17",
        "input     x: float32[batch, 2]",
        "output    y: float32[batch, 2]",
        "ops       Add 2, Mul 1",
        "weights   8 bytes in 1 tensor",
        f"{path}: it loads",
    ]


def test_inspect_gives_every_reason(tmp_path):
    text = AFFINE.replace("Mul", "Blend").replace("Add", "acme.Stir")
    done = tensorwire("inspect", "--json", saved(text, tmp_path / "odd.ONNX"))
    found = json.loads(done.stdout)
    assert (done.returncode, found["loads"]) == (1, False)
    assert found["ops"] == {"acme.Stir": 2, "Blend": 1}
    assert "Blend" in found["problem"]
    assert "acme.Stir" in found["problem"]
