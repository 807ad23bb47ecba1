"""Teaches all-MiniLM-L6-v2 (Apache 2.0) the tense of a question, by training LoRA adapters.

It keeps checkpoints in the server's storage. Stop it at any moment, and run it again to resume.
"""

from bert import Classifier

import tensorwire as tw

STEPS, BATCH, ACCUMULATE = 50, 4, 2
FORMS = ["Did {} yesterday?", "Will {} tomorrow?", "Why did {}?", "When will {}?"]
TRAINING = ["the train leave", "the shop open", "it rain", "the baby sleep", "prices rise"]
HELD_OUT = ["the bridge close", "the dog bark", "our team win", "the ice melt"]

tw.random.seed(0)
model = Classifier("sentence-transformers/all-MiniLM-L6-v2", classes=2)
tw.nn.add_lora(model, "*.q_proj", "*.v_proj", rank=8, alpha=16).head.unfreeze()
optimizer = tw.optim.AdamW(
    model,
    lr=tw.optim.warmup_cosine(2e-3, warmup=5, steps=STEPS),
    weight_decay=0.1,
    groups={"*.bias": {"weight_decay": 0}},
    clip_norm=1.0,
    accumulate=ACCUMULATE,
)


def questions(events: list[str]) -> tuple[tw.Tensor, tw.Tensor]:
    texts = [form.format(event) for event in events for form in FORMS]
    return tw.asarray(model.tokens(texts)), tw.arange(len(texts)) % 2


@tw.function
def train(tokens: tw.Tensor, tenses: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = tw.nn.cross_entropy(model(tokens), tenses)
    optimizer.step(tape.gradient(loss, model))
    return loss


batches = iter(tw.data.from_tensor_slices(questions(TRAINING)).shuffle().repeat().batch(BATCH))

if __name__ == "__main__":
    state = {"trained": model.parameters(), "optimizer": optimizer, "data": batches}
    run = tw.io.CheckpointManager("lora-run", state)
    for step in range((run.restore() or 0) + 1, STEPS + 1):
        losses = [train(*next(batches)) for _ in range(ACCUMULATE)]
        print(f"step {step}/{STEPS}  loss {tw.mean(losses):.9g}", flush=True)
        if step % 10 == 0:
            run.save(step)
    tokens, tenses = questions(HELD_OUT)
    print(f"held-out accuracy: {tw.mean(model(tokens).argmax(1) == tenses):.4f}")
