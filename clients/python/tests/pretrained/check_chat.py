"""Downloads 270M, so `.ci/run` names it and `npm test` does not collect it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import as_gguf
import numpy as np
import pytest
from conftest import ROOT, running_server
from huggingface_hub import snapshot_download

import tensorwire as tw

sys.path.append(str(ROOT / "examples"))
from chat import Chat
from llama import files
from llama.model import Llama, Sampling

EXPECTED = json.loads(Path(__file__).with_name("chat.json").read_text())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server("--storage", tmp_path_factory.getbasetemp()) as process:
        yield process


@pytest.fixture(scope="module")
def folder():
    return snapshot_download(EXPECTED["model"], allow_patterns=["*.json", "model.safetensors"])


def test_a_conversation_is_that_of_transformers(server, folder):
    command = [sys.executable, ROOT / "examples/chat.py", "--model", folder, "--temperature", "0"]
    said = subprocess.check_output(
        [*command, "--tokens", str(EXPECTED["tokens"])],
        input="\n".join(turn["question"] for turn in EXPECTED["turns"]),
        env={**os.environ, "TENSORWIRE_URL": server.url},
        text=True,
    )
    assert said == "".join(f"{turn['answer']}\n" for turn in EXPECTED["turns"])


@pytest.mark.parametrize(("type", "error"), [("BF16", 1e-3), ("Q8_0", 0.8)])
def test_a_gguf_file_gives_the_same_prompt_and_logits(folder, tmp_path, type, error):
    as_gguf.write(folder, tmp_path / "model.gguf", type)
    config, weights, text = files.load(str(tmp_path / "model.gguf"))
    model, (first, second) = Llama(config, weights, Sampling()), EXPECTED["turns"]
    chat = Chat(model, text)
    assert "".join(chat.reply(first["question"], EXPECTED["tokens"])) == first["answer"]
    prompt = text.prompt([*chat.messages, {"role": "user", "content": second["question"]}])
    assert prompt == second["prompt"]
    logits, _ = model.logits(tw.asarray(prompt), model.empty_cache())
    np.testing.assert_allclose(logits[::1024], second["logits"], atol=error)


def test_llama_3_s_frequencies():
    got = files._stretched(files._frequencies(EXPECTED["rope"]["rope_theta"], 64), EXPECTED["rope"])
    np.testing.assert_allclose(got, EXPECTED["frequencies"], rtol=1e-5)


def test_draws_follow_the_chances_that_top_k_and_top_p_leave():
    logits = tw.asarray(np.log([0.02, 0.5, 0.08, 0.25, 0.15]) / 2, dtype=tw.float32)
    draw = tw.function(Sampling(temperature=0.5, top_k=4, top_p=0.85).draw)
    tw.random.seed(0)
    counts = np.bincount([int(draw(logits)) for _ in range(2000)], minlength=5)
    np.testing.assert_allclose(counts / 2000, np.array([0, 0.5, 0, 0.25, 0.15]) / 0.9, rtol=0.15)
