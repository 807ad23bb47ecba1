"""Writes chat.json. Run it with a Python that has transformers and PyTorch."""

import json
from pathlib import Path

import torch
import transformers
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Name 3 cafés there, in 2024."]
TOKENS = 24
ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
messages, turns = [], []
for question in QUESTIONS:
    messages.append({"role": "user", "content": question})
    given = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    tokens = model.generate(**given, max_new_tokens=TOKENS, do_sample=False)[0]
    answer = tokenizer.decode(tokens[given.input_ids.shape[1] :], skip_special_tokens=True)
    messages.append({"role": "assistant", "content": answer})
    logits = model(**given).logits[0, -1, ::1024]
    turns.append(
        {
            "question": question,
            "prompt": given.input_ids[0].tolist(),
            "logits": [round(x, 4) for x in logits.tolist()],
            "answer": answer,
        }
    )
config = transformers.LlamaConfig(
    head_dim=64, max_position_embeddings=131_072, rope_parameters=dict(ROPE)
)
stored = {
    "model": NAME,
    "transformers": transformers.__version__,
    "tokens": TOKENS,
    "turns": turns,
    "rope": ROPE,
    "frequencies": ROPE_INIT_FUNCTIONS["llama3"](config)[0].tolist(),
}
Path(__file__).with_name("chat.json").write_text(json.dumps(stored) + "\n")
