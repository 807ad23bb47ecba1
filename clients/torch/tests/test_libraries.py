"""The manual, the example, and Hugging Face's training libraries."""

import copy
import os
import re
import subprocess
import sys

import peft
import pytest
import torch
import transformers as hf
from conftest import ROOT
from torch.testing import assert_close


def output_of(server, *arguments):
    env = os.environ | {"TENSORWIRE_URL": server.url}
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=env, text=True)


def test_the_manual_prints_what_it_says(server):
    page = (ROOT / "docs/pytorch.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert output_of(server, "-c", code).splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_example_learns_and_publishes(server):
    label, accuracy = output_of(server, "examples/from_pytorch.py").splitlines()[-1].split(": ")
    assert label == "held-out accuracy"
    assert float(accuracy) >= 0.9


def small_llama():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes))


@pytest.mark.parametrize("adapted", [False, True], ids=["whole", "lora"])
def test_the_trainer_trains_and_saves_as_on_the_cpu(tmp_path, monkeypatch, adapted):
    model = small_llama()
    if adapted:
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "v_proj"]))
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (8, 6))]
    saved = []
    for device in "cpu", "tw":
        monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", device)
        options = hf.TrainingArguments(
            tmp_path / device, max_steps=3, per_device_train_batch_size=4, learning_rate=0.01
        )
        trainer = hf.Trainer(copy.deepcopy(model), options, train_dataset=data)
        trainer.train()
        assert next(trainer.model.parameters()).device.type == device
        [file] = (tmp_path / device).glob("checkpoint-3/*.safetensors")
        saved.append(hf.modeling_utils.load_state_dict(str(file)))
    assert_close(saved[1], saved[0], rtol=1e-3, atol=1e-4)
