"""The decoder, with its weights named as in GGUF files and laid out `[outputs, inputs]`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import tensorwire as tw

# For each layer, its keys and values so far, as [heads, length, depth].
Cache = list[tuple[tw.Tensor, tw.Tensor]]


@dataclass(frozen=True)
class Config:
    layers: int
    heads: int
    key_heads: int
    context: int
    epsilon: float
    # For each pair of a head's elements, the radians that it turns from one token to the next.
    frequencies: NDArray[np.float64]
    # GGUF files put the two of a pair side by side, and others in the two halves of a head.
    adjacent_pairs: bool


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0
    top_k: int = 40
    top_p: float = 1

    def draw(self, logits: tw.Tensor) -> tw.Tensor:
        if self.temperature == 0:
            return tw.argmax(logits)
        best, tokens = tw.top_k(logits / self.temperature, min(self.top_k, logits.shape[0]))
        chances = tw.nn.softmax(best)
        is_kept = tw.cumulative_sum(chances) - chances < self.top_p
        return tokens[tw.random.categorical(tw.where(is_kept, best, -np.inf))]


def _quantized(name: str, weight: tw.Tensor, bits: int | None) -> tw.Tensor:
    if bits is None or weight.ndim != 2:
        return weight
    # The table of tokens suffers most from 4 bits.
    return tw.quantize(weight, bits if name.startswith("blk.") else 8, axis=1)


class Llama:
    def __init__(
        self,
        config: Config,
        weights: dict[str, tw.Tensor],
        sampling: Sampling,
        bits: int | None = None,
    ) -> None:
        self.config, self.sampling = config, sampling
        self.weights = {name: _quantized(name, weight, bits) for name, weight in weights.items()}
        self.depth = 2 * len(config.frequencies)
        self.frequencies = tw.asarray(config.frequencies, dtype=tw.float32)
        past = tw.TensorSpec([config.key_heads, None, self.depth])
        signature = [tw.TensorSpec([None], tw.int64), [(past, past)] * config.layers]
        self.predict = tw.function(self._predict, signature)

    def empty_cache(self) -> Cache:
        empty = tw.zeros((self.config.key_heads, 0, self.depth))
        return [(empty, empty)] * self.config.layers

    def logits(self, tokens: tw.Tensor, cache: Cache) -> tuple[tw.Tensor, Cache]:
        """Those of the next token, and the cache with `tokens` added."""
        config, table = self.config, self.weights["token_embd.weight"]
        positions = tw.shape(cache[0][0])[1] + tw.arange(tw.shape(tokens)[0])
        angles = tw.astype(positions, tw.float32)[:, None] * self.frequencies
        turn = tw.cos(angles), tw.sin(angles)
        x, grown = tw.astype(tw.nn.embedding(table, tokens), tw.float32), []
        for layer, (keys, values) in enumerate(cache):
            at = f"blk.{layer}"
            normed = self._norm(x, f"{at}.attn_norm")
            query = self._rotated(self._heads(normed, f"{at}.attn_q", config.heads), *turn)
            key = self._rotated(self._heads(normed, f"{at}.attn_k", config.key_heads), *turn)
            value = self._heads(normed, f"{at}.attn_v", config.key_heads)
            grown.append((tw.concat([keys, key], axis=1), tw.concat([values, value], axis=1)))
            heard = tw.nn.scaled_dot_product_attention(query, *grown[-1], causal=True)
            joined = tw.reshape(tw.permute_dims(heard, (1, 0, 2)), (-1, config.heads * self.depth))
            x = x + self._linear(joined, f"{at}.attn_output")
            normed = self._norm(x, f"{at}.ffn_norm")
            gate, up = (self._linear(normed, f"{at}.ffn_{name}") for name in ("gate", "up"))
            x = x + self._linear(tw.nn.silu(gate) * up, f"{at}.ffn_down")
        return self._norm(x[-1], "output_norm") @ self.weights.get("output.weight", table).T, grown

    def _predict(self, tokens: tw.Tensor, cache: Cache) -> tuple[tw.Tensor, Cache]:
        logits, grown = self.logits(tokens, cache)
        return self.sampling.draw(logits), grown

    def _linear(self, x: tw.Tensor, name: str) -> tw.Tensor:
        product, bias = x @ self.weights[f"{name}.weight"].T, self.weights.get(f"{name}.bias")
        return product if bias is None else product + bias

    def _norm(self, x: tw.Tensor, name: str) -> tw.Tensor:
        return tw.nn.rms_norm(x, self.weights[f"{name}.weight"], epsilon=self.config.epsilon)

    def _heads(self, x: tw.Tensor, name: str, heads: int) -> tw.Tensor:
        return tw.permute_dims(
            tw.reshape(self._linear(x, name), (-1, heads, self.depth)), (1, 0, 2)
        )

    def _rotated(self, x: tw.Tensor, cos: tw.Tensor, sin: tw.Tensor) -> tw.Tensor:
        half = self.depth // 2
        a, b = (
            (x[..., ::2], x[..., 1::2])
            if self.config.adjacent_pairs
            else (x[..., :half], x[..., half:])
        )
        return tw.concat([a * cos - b * sin, a * sin + b * cos], axis=-1)
