"""Writes expected.json. Run it with a Python that has transformers and PyTorch."""

import json
from pathlib import Path

import transformers

NAME = "distilbert/distilgpt2"
PROMPTS = ["The best way to learn a language is", "In 1969, astronauts", "def add(a, b):"]

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME)
cases = []
for prompt in PROMPTS:
    given = tokenizer(prompt, return_tensors="pt")
    tokens = model.generate(**given, max_new_tokens=24, do_sample=False)[0].tolist()
    length = given.input_ids.shape[1]
    cases.append({"prompt": tokens[:length], "greedy": tokens[length:]})
stored = {"model": NAME, "transformers": transformers.__version__, "cases": cases}
Path(__file__).with_name("expected.json").write_text(json.dumps(stored) + "\n")
