"""Greedy text from a pretrained GPT-2, by default Hugging Face's DistilGPT2 (Apache 2.0).

One trace serves every length of text and of cache.
"""

import argparse
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tensorwire as tw

# For each layer, its keys and values so far, as [heads, length, depth].
Cache = list[tuple[tw.Tensor, tw.Tensor]]


class GPT2:
    def __init__(self, name: str, bits: int | None = None) -> None:
        def file(part: str) -> str:
            return str(Path(name, part)) if Path(name).is_dir() else hf_hub_download(name, part)

        self.config = json.loads(Path(file("config.json")).read_text())
        self.tokenizer = Tokenizer.from_file(file("tokenizer.json"))
        stored = load_file(file("model.safetensors"))
        self.weights = {
            key.removeprefix("transformer."): tw.asarray(array) for key, array in stored.items()
        }
        for key, weight in self.weights.items():
            if bits and key.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight")):
                self.weights[key] = tw.quantize(weight, bits)
        if bits:
            # The table is also the head, which sums along its rows and suffers most from 4 bits.
            self.weights["wte.weight"] = tw.quantize(self.weights["wte.weight"], 8, axis=1)
        self.heads: int = self.config["n_head"]
        self.depth: int = self.config["n_embd"] // self.heads
        past = tw.TensorSpec([self.heads, None, self.depth])
        signature = [tw.TensorSpec([None], tw.int64), [(past, past)] * self.config["n_layer"]]
        self.predict = tw.function(self._predict, signature)

    def empty_cache(self) -> Cache:
        empty = tw.zeros((self.heads, 0, self.depth))
        return [(empty, empty) for _ in range(self.config["n_layer"])]

    def generate(self, prompt: list[int], count: int) -> list[int]:
        tokens, cache, generated = tw.asarray(prompt), self.empty_cache(), []
        for _ in range(count):
            tokens, cache = self.predict(tokens, cache)
            generated.append(int(tokens[0]))
        return generated

    def _predict(self, tokens: tw.Tensor, cache: Cache) -> tuple[tw.Tensor, Cache]:
        states, grown = self.states(tokens, cache)
        return tw.argmax(self.logits(states[-1]), keepdims=True), grown

    def logits(self, states: tw.Tensor) -> tw.Tensor:
        return self._norm(states, "ln_f") @ self.weights["wte.weight"].T

    def states(self, tokens: tw.Tensor, cache: Cache) -> tuple[tw.Tensor, Cache]:
        """Those of the last layer, and the cache with `tokens` added."""
        positions = tw.shape(cache[0][0])[1] + tw.arange(tw.shape(tokens)[0])
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][positions]
        grown = []
        for layer, (keys, values) in enumerate(cache):
            qkv = self._linear(self._norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            query, key, value = tw.permute_dims(
                tw.reshape(qkv, (-1, 3, self.heads, self.depth)), (1, 2, 0, 3)
            )
            grown.append((tw.concat([keys, key], axis=1), tw.concat([values, value], axis=1)))
            heard = tw.nn.scaled_dot_product_attention(query, *grown[-1], causal=True)
            joined = tw.reshape(tw.permute_dims(heard, (1, 0, 2)), (-1, self.heads * self.depth))
            x = x + self._linear(joined, f"h.{layer}.attn.c_proj")
            hidden = self._linear(self._norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = x + self._linear(tw.nn.gelu(hidden, approximate=True), f"h.{layer}.mlp.c_proj")
        return x, grown

    def _linear(self, x: tw.Tensor, name: str) -> tw.Tensor:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _norm(self, x: tw.Tensor, name: str) -> tw.Tensor:
        scale, offset = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return tw.nn.layer_norm(x, scale, offset, epsilon=self.config["layer_norm_epsilon"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--tokens", type=int, default=30)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder"
    )
    parser.add_argument("--bits", type=int, choices=[8, 4], help="quantise the weights")
    options = parser.parse_args()
    model = GPT2(options.model, options.bits)
    prompt = model.tokenizer.encode(options.prompt).ids or [model.config["bos_token_id"]]
    print(options.prompt + model.tokenizer.decode(model.generate(prompt, options.tokens)))


if __name__ == "__main__":
    main()
