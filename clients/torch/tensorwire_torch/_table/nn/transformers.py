"""The fused ops that `nn.MultiheadAttention` and `nn.TransformerEncoder` call for inference."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from ..rows import decomposes

Tensor = torch.Tensor

_KEY_PADDING = 1


@decomposes("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    needs_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """A query may not look where `mask` is nonzero."""
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    query, key, value = (
        torch.unflatten(functional.linear(*each), 2, (heads, width // heads)).transpose(1, 2)
        for each in projections
    )
    allowed, weights = None, None
    if mask is not None:
        allowed = (mask[:, None, None] if mask_type == _KEY_PADDING else mask) == 0
    if needs_weights:
        scores = query @ key.mT / math.sqrt(width // heads)
        weights = (scores if allowed is None else scores.where(allowed, -math.inf)).softmax(-1)
        mixed, weights = weights @ value, weights.mean(1) if averages else weights
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value, allowed)
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@decomposes("_transformer_encoder_layer_fwd")
def encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (uses_gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        options: Any = *projections, mask, False, False, mask_type
        return multi_head_attention(x, x, x, width, heads, *options)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, *up)
        return functional.linear(functional.gelu(hidden) if uses_gelu else hidden.relu(), *down)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), weight, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), weight, bias, epsilon)
    return x


@decomposes("_nested_tensor_from_mask_left_aligned")
def can_nest(x: Tensor, mask: Tensor) -> bool:
    """The device has no nested tensors. This answer makes the encoder keep its padding."""
    return False
