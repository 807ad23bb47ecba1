"""What quantising costs GPT-2, on Python's language reference. It downloads 550M.

As in llama.cpp, the text is cut into windows of 512 tokens, and the second half of each is scored.
"""

import math
import runpy
from pathlib import Path
from pydoc_data.topics import topics

import tensorwire as tw

WINDOW, WINDOWS = 512, 16
GPT2 = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gpt2.py"))["GPT2"]


def perplexity(bits: int | None) -> float:
    model = GPT2("openai-community/gpt2", bits)
    text, losses = model.tokenizer.encode("\n".join(topics.values())).ids, []
    for start in range(0, WINDOW * WINDOWS, WINDOW):
        tokens = tw.asarray(text[start : start + WINDOW])
        states = model.states(tokens, model.empty_cache())[0][WINDOW // 2 : -1]
        labels = tokens[WINDOW // 2 + 1 :]
        losses.append(
            float(tw.mean(tw.nn.sparse_softmax_cross_entropy(model.logits(states), labels)))
        )
    return math.exp(sum(losses) / WINDOWS)


if __name__ == "__main__":
    exact = perplexity(None)
    print(f"float32: {exact:.3f}")
    for bits in (8, 4):
        rounded = perplexity(bits)
        print(f"{bits} bits: {rounded:.3f} ({rounded / exact - 1:+.2%})")
