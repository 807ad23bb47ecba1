"""Attention layers, on `[batch, length, features]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from .. import _errors, random, raw
from .._arrays import arange
from .._ops import concat
from .._tensor import Tensor, TensorLike
from . import _ops
from ._layers import Dropout, Linear, require_batch_first, size_of
from ._module import Module
from ._norms import LayerNorm

__all__ = ["MultiHeadAttention", "RoPE", "TransformerBlock"]


class RoPE(Module):
    """Rotary positions for `[..., length, depth]`, which count from `offset`."""

    def __init__(
        self, dims: int | None = None, base: float = 10000, interleaved: bool = False
    ) -> None:
        self.dims, self.base, self.interleaved = dims, base, interleaved

    def forward(self, x: Tensor, offset: int | Tensor = 0) -> Tensor:
        positions = arange(size_of(x, -2)) + offset
        return _ops.rotary_embedding(x, positions, self.base, self.dims, self.interleaved)


class MultiHeadAttention(Module):
    """Projects to heads, attends, and projects back.

    Args:
        num_kv_heads: Fewer heads for keys and values, which adjacent query heads share.
        rope: Turns queries and keys by their positions.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0,
        bias: bool = True,
        *,
        num_kv_heads: int | None = None,
        rope: RoPE | None = None,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = True,
    ) -> None:
        require_batch_first(batch_first)
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads or num_heads
        if embed_dim % num_heads or num_heads % self.num_kv_heads:
            raise _errors.InvalidArgumentError(
                f"{num_heads} heads must divide {embed_dim} features evenly, and "
                f"{self.num_kv_heads} heads of keys must divide those heads"
            )
        self.dropout, self.rope = dropout, rope
        shared = embed_dim // num_heads * self.num_kv_heads
        self.q_proj = Linear(embed_dim, embed_dim, bias)
        self.k_proj = Linear(kdim or embed_dim, shared, bias)
        self.v_proj = Linear(vdim or embed_dim, shared, bias)
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        for layer in (self.q_proj, self.k_proj, self.v_proj):
            bound = (6 / (layer.in_features + embed_dim + 2 * shared)) ** 0.5
            layer.weight.assign(random.uniform(layer.weight.shape, -bound, bound))
        for layer in (self.q_proj, self.k_proj, self.v_proj, self.out_proj):
            if layer.bias is not None:
                layer.bias.assign(0)

    def forward(
        self,
        query: TensorLike,
        key: TensorLike | None = None,
        value: TensorLike | None = None,
        *,
        mask: TensorLike | None = None,
        key_mask: TensorLike | None = None,
        causal: bool = False,
        cache: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """`key` is `query` unless it is given, and `value` is `key`.

        Args:
            mask: True where a query may look; all of `[batch, heads, queries, keys]`, or 1 for any.
            key_mask: `[batch, keys]`, true for the keys that are not padding, cached ones too.
            causal: Hide later keys.
            cache: A dict, empty at first, that gathers the "keys" and "values" of all calls.
        """
        key = query if key is None else key
        queries = _ops.to_heads(self.q_proj(query), self.num_heads)
        keys = _ops.to_heads(self.k_proj(key), self.num_kv_heads)
        values = _ops.to_heads(self.v_proj(key if value is None else value), self.num_kv_heads)
        if self.rope is not None:
            offset = size_of(cache["keys"], -2) if cache else 0
            queries, keys = self.rope(queries, offset), self.rope(keys, offset)
        if cache:
            keys = concat([cache["keys"], keys], axis=-2)
            values = concat([cache["values"], values], axis=-2)
        if mask is not None or key_mask is not None:
            masks = [True if each is None else each for each in (mask, key_mask)]
            mask = raw.layer_mask(queries, keys, *masks)
        if cache is not None:
            cache.update(keys=keys, values=values)
        rate = self.dropout if self.training else 0
        heard = _ops.scaled_dot_product_attention(queries, keys, values, mask, causal, dropout=rate)
        result: Tensor = self.out_proj(_ops.from_heads(heard))
        return result

    def _adapt(self, state: dict[str, Any], prefix: str) -> None:
        for kind in ("weight", "bias"):
            if (joined := state.pop(f"{prefix}in_proj_{kind}", None)) is not None:
                size = len(joined) // 3
                for at, name in enumerate("qkv"):
                    state[f"{prefix}{name}_proj.{kind}"] = joined[at * size : (at + 1) * size]
        for name in (f"{prefix}{name}_proj" for name in "qkv"):
            if f"{name}_weight" in state:
                state[f"{name}.weight"] = state.pop(f"{name}_weight")


class TransformerBlock(Module):
    """Self-attention and a perceptron, each added to its input: `TransformerEncoderLayer`.

    `attention` has more settings for `MultiHeadAttention`, and calls pass theirs on to it.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Literal["relu", "gelu", "silu"] | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        *,
        norm_first: bool = False,
        bias: bool = True,
        **attention: Any,
    ) -> None:
        self.self_attn = MultiHeadAttention(d_model, nhead, dropout, bias, **attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias)
        self.activation = getattr(_ops, activation) if isinstance(activation, str) else activation
        self.dropout, self.norm_first = Dropout(dropout), norm_first

    def forward(self, x: Tensor, **attention: Any) -> Any:
        if self.norm_first:
            x = x + self.dropout(self.self_attn(self.norm1(x), **attention))
            return x + self._perceptron(self.norm2(x))
        x = self.norm1(x + self.dropout(self.self_attn(x, **attention)))
        return self.norm2(x + self._perceptron(x))

    def _perceptron(self, x: Tensor) -> Any:
        return self.dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))
