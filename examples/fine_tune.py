"""Teaches an imported model to tell questions about the future from those about the past.

It trains all-MiniLM-L6-v2 (Apache 2.0) under a new last layer, and exports the two as one model.
Start the server with:

    tensorwire serve --storage hf://Xenova/all-MiniLM-L6-v2
"""

import argparse
import itertools

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tensorwire as tw

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
STEPS, BATCH, LENGTH, WIDTH = 30, 8, 10, 384

TENSES = [["Did {} yesterday?", "Why did {}?"], ["Will {} tomorrow?", "When will {}?"]]
TRAINING = ["the train leave", "the shop open", "it rain", "the baby sleep", "prices rise"]
HELD_OUT = ["the bridge close", "the dog bark", "our team win", "the ice melt"]

tw.random.seed(0)
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding(length=LENGTH)
encoder = tw.onnx.load(f"hf://{REPOSITORY}/onnx/model.onnx", trainable=True)
head = tw.nn.Linear(WIDTH, len(TENSES))
parameters = {"encoder": encoder.variables, "head": head}
optimizer = tw.optim.AdamW(parameters, lr=3e-4)


def questions(events: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The tokens of each question about each event, and its tense."""
    cases = [
        (form.format(event), tense)
        for (tense, forms), event in itertools.product(enumerate(TENSES), events)
        for form in forms
    ]
    texts, tenses = zip(*cases, strict=True)
    return np.array([each.ids for each in tokenizer.encode_batch(texts)]), np.array(tenses)


def logits(input_ids: tw.Tensor) -> tw.Tensor:
    mask = tw.astype(input_ids != 0, tw.int64)
    outputs = encoder(input_ids=input_ids, attention_mask=mask, token_type_ids=tw.zeros_like(mask))
    scores: tw.Tensor = head(outputs["last_hidden_state"][:, 0])
    return scores


@tw.function
def train_step(input_ids: tw.Tensor, tenses: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = tw.nn.cross_entropy(logits(input_ids), tenses)
    optimizer.step(tape.gradient(loss, parameters))
    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes a sentence encoder.")
    parser.add_argument("--to", default="tenses.onnx", help="where the trained model goes")
    target = parser.parse_args().to

    batches = tw.data.from_tensor_slices(questions(TRAINING)).shuffle().repeat().batch(BATCH)
    for step, batch in enumerate(batches.take(STEPS), 1):
        loss = train_step(*batch)
        if step % 5 == 0:
            print(f"step {step}/{STEPS}  loss {loss:.4f}")

    tw.onnx.export(logits, tw.TensorSpec(["batch", "length"], tw.int64), to=target)
    tokens, tenses = questions(HELD_OUT)
    correct = tw.argmax(logits(tw.asarray(tokens)), axis=1) == tw.asarray(tenses)
    print(f"held-out accuracy: {tw.mean(correct):.4f}")


if __name__ == "__main__":
    main()
