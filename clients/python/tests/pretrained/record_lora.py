"""Writes `lora.json`: the losses of `examples/lora.py`'s run, made by transformers and peft.

It needs our client and a server too, since it takes the example's first weights and its batches.
"""

import json
import sys
from pathlib import Path

import peft
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[4] / "examples"))
import lora as example

encoder = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
settings = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["query", "value"])
encoder, head = peft.get_peft_model(encoder, settings), torch.nn.Linear(384, 2)
trained = [x for x in (*encoder.parameters(), *head.parameters()) if x.requires_grad]
for theirs, ours in zip(trained, example.model.parameters(), strict=True):
    assert theirs.shape == ours.shape
    theirs.data = torch.tensor(ours.numpy())

groups = [{"params": trained[:-1]}, {"params": [head.bias], "weight_decay": 0}]
optimizer = torch.optim.AdamW(groups, lr=2e-3, weight_decay=0.1)
schedule = transformers.get_cosine_schedule_with_warmup(optimizer, 5, example.STEPS)
losses, norms = [], []
for _ in range(example.STEPS):
    losses.append(0.0)
    for _ in range(example.ACCUMULATE):
        tokens, tenses = (torch.tensor(x.numpy()) for x in next(example.batches))
        states = encoder(input_ids=tokens, attention_mask=tokens != 0).last_hidden_state
        loss = torch.nn.functional.cross_entropy(head(states[:, 0]), tenses) / example.ACCUMULATE
        loss.backward()
        losses[-1] += loss.item()
    norms.append(torch.nn.utils.clip_grad_norm_(trained, 1.0).item())
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()

# Otherwise the run would say nothing of clipping.
assert min(norms) < 1 < max(norms)
Path(__file__).with_name("lora.json").write_text(json.dumps(losses, indent=2) + "\n")
