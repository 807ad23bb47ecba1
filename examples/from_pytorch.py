"""Fine-tunes a Hugging Face model on the server with a plain PyTorch loop, and publishes it.

It teaches all-MiniLM-L6-v2 (Apache 2.0) to tell questions about the future from those about the
past. It needs `transformers` and `tensorwire-torch`.
"""

import itertools

import torch
from torch.export import Dim
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import tensorwire as tw
import tensorwire_torch

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
TENSES = [["Did {} yesterday?", "Why did {}?"], ["Will {} tomorrow?", "When will {}?"]]
TRAINING = ["the train leave", "the shop open", "it rain", "the baby sleep", "prices rise"]
HELD_OUT = ["the bridge close", "the dog bark", "our team win", "the ice melt"]

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)


def questions(events: list[str]) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    cases = [
        (form.format(event), tense)
        for (tense, forms), event in itertools.product(enumerate(TENSES), events)
        for form in forms
    ]
    texts, tenses = zip(*cases, strict=True)
    tokens = tokenizer(list(texts), padding=True, return_token_type_ids=False, return_tensors="pt")
    return dict(tokens), torch.tensor(tenses)


model = AutoModelForSequenceClassification.from_pretrained(REPOSITORY, num_labels=len(TENSES))
model.to("tw").train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
tokens, tenses = questions(TRAINING)
batch = {name: x.to("tw") for name, x in (tokens | {"labels": tenses}).items()}
for step in range(20):
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 5 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

sizes = {0: Dim("batch"), 1: Dim("tokens", max=512)}
classify = tensorwire_torch.convert(
    model.eval(),
    example_kwargs={name: batch[name] for name in tokens},
    dynamic_shapes=dict.fromkeys(tokens, sizes),
)
tw.publish("tense", classify, overwrite=True)

# From here on, any client would do.
tokens, tenses = questions(HELD_OUT)
logits = tw.published("tense")(**{name: x.numpy() for name, x in tokens.items()})["logits"]
print(f"held-out accuracy: {(logits.argmax(1) == tenses.numpy()).mean():.2f}")
