"""Attention, which stays one op in each direction so that no scores are stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import tensorwire as tw
from tensorwire._tensor import run_many

from ..rows import Out, Tensor, decomposes, defines, narrowed, surely, widened

_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? seed"
_OPTIONS = "bool causal, float? scale, float dropout"
_DIFFERENTIABLE = ("query", "key", "value", "mask")


def _operands(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, seed: Tensor | None
) -> list[Any]:
    """Query heads that share a key head get an axis of their own, where the key broadcasts."""
    given = [query, key, value] if mask is None else [query, key, value, mask]
    if _is_grouped(query, key):
        given = [tw.raw.split_heads(x, key) for x in given]
    if mask is None:
        given.append(tw.full((), True))
    return [*given, tw.zeros((), dtype=tw.uint64) if seed is None else tw.astype(seed, tw.uint64)]


def _is_grouped(query: Any, key: Any) -> bool:
    return query.ndim > 2 and key.ndim > 2 and 1 < key.shape[-3] < query.shape[-3]  # type: ignore[no-any-return]


def _attended(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: object
) -> tuple[torch.Tensor, ...]:
    rows, wide = query.shape[:-1], torch.promote_types(query.dtype, torch.float32)
    # As the CPU's does, the result lies with its heads side by side if the query does.
    same = torch.empty_like(query) if surely(query.shape[-1] == value.shape[-1]) else None
    output = query.new_empty((*rows, value.shape[-1])) if same is None else same
    return output, query.new_empty((*rows, 1), dtype=wide), query.new_empty((*rows, 1), dtype=wide)


@defines(
    f"attention({_OPERANDS}, {_OPTIONS}) -> (Tensor output, Tensor peak, Tensor share)", _attended
)
def attention(outs: list[Out], *args: Any) -> list[Tensor]:
    causal, scale, dropout = args[5:]
    results = tw.raw.attention(*_operands(*args[:5]), causal=causal, scale=scale, dropout=dropout)
    output, peak, share = map(tw.raw.join_heads, results) if _is_grouped(*args[:2]) else results
    return [narrowed(output, outs[0].dtype), peak, share]


@defines(
    f"attention_backward({_OPERANDS}, Tensor output, Tensor peak, Tensor share, Tensor upstream, "
    f"{_OPTIONS}, bool[] wanted) -> Tensor[]",
    lambda *args: [
        torch.empty_like(x) for x, wanted in zip(args, args[-1], strict=False) if wanted
    ],
)
def attention_backward(outs: list[Out], *args: Any) -> list[Tensor]:
    causal, scale, dropout, wanted = args[9:]
    operands = _operands(*(widened(x) for x in args[:3]), *args[3:5])
    results = [widened(x) for x in args[5:9]]
    if _is_grouped(*args[:2]):
        results = [tw.raw.split_heads(x, args[1]) for x in results]
    of = tuple(name for name, is_wanted in zip(_DIFFERENTIABLE, wanted, strict=True) if is_wanted)
    attrs = (("of", of), ("causal", causal), ("scale", scale), ("dropout", dropout))
    gradients = run_many("attention_gradients", (*operands, *results), attrs, len(of))
    return [out.fit(gradient) for out, gradient in zip(outs, gradients, strict=True)]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        output, peak, share = torch.ops.tensorwire.attention(*args)
        ctx.save_for_backward(*args[:5], output, peak, share)
        ctx.options = args[5:]
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        wanted = list(ctx.needs_input_grad[:4])
        found = iter(
            torch.ops.tensorwire.attention_backward(
                *ctx.saved_tensors, upstream, *ctx.options, wanted
            )
        )
        return tuple(next(found) if is_wanted else None for is_wanted in ctx.needs_input_grad)


def _require_fit(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    is_grouped: bool,
) -> Sequence[int]:
    """Gives the sizes before the last two of the result."""
    if not (query.dtype == key.dtype == value.dtype and query.is_floating_point()):
        raise RuntimeError(
            "Expected query, key, and value to have the same floating-point dtype, but got "
            f"{query.dtype}, {key.dtype} and {value.dtype}"
        )
    shapes = [x.shape for x in (query, key, value)]
    if (
        min(map(len, shapes)) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise RuntimeError(
            f"attention: query, key and value do not fit: {', '.join(map(str, shapes))}"
        )
    batches: list[tuple[int, ...]] = [shape[:-2] for shape in shapes]
    if is_grouped:
        if query.shape[-3] % key.shape[-3] or query.shape[-3] % value.shape[-3]:
            raise RuntimeError(
                "Number of heads in key and value must divide the number of heads in query"
            )
        batches[1:] = [(*batch[:-1], 1) for batch in batches[1:]]
    batch = (
        batches[0] if batches[0] == batches[1] == batches[2] else torch.broadcast_shapes(*batches)
    )
    if mask is not None:
        if mask.dtype not in (torch.bool, torch.float32, query.dtype):
            raise RuntimeError(
                f"Expected attn_mask to be bool, float or {query.dtype}, got {mask.dtype}"
            )
        mask.expand(*batch, query.shape[-2], key.shape[-2])
    return batch


@decomposes("scaled_dot_product_attention")
def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    batch = _require_fit(query, key, value, mask, enable_gqa)
    if query.shape[:-2] != batch:
        query = query.expand(*batch, -1, -1)
    if enable_gqa and key.shape[-3] != value.shape[-3]:
        key, value = (x.repeat_interleave(batch[-1] // x.shape[-3], -3) for x in (key, value))
    mask, causal = _aligned_first(query, key, mask, causal)
    seed = torch.randint(2**63 - 1, (), device=query.device) if dropout else None
    args = query, key, value, mask, seed, causal, scale, dropout
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in args[:4]):
        return _Attention.apply(*args)
    return torch.ops.tensorwire.attention(*args)[0]


@decomposes("_scaled_dot_product_flash_attention_for_cpu")
def for_cpu(*args: Any, attn_mask: Any = None, scale: float | None = None) -> tuple[Any, ...]:
    """A graph of a model on the CPU has this op and its gradient."""
    output, peak, share = torch.ops.tensorwire.attention(*_from_cpu(args, attn_mask, scale))
    return output, torch.where(share > 0, peak - share.log(), 0).squeeze(-1)


@decomposes("_scaled_dot_product_flash_attention_for_cpu_backward")
def for_cpu_backward(
    upstream: torch.Tensor, *args: Any, attn_mask: Any = None, scale: float | None = None
) -> tuple[Any, ...]:
    given = _from_cpu((*args[:3], *args[5:]), attn_mask, scale)
    results = torch.ops.tensorwire.attention(*given)
    wanted = [True, True, True, False]
    backward = torch.ops.tensorwire.attention_backward
    return tuple(backward(*given[:5], *results, upstream, *given[5:], wanted))


def _from_cpu(args: Sequence[Any], mask: Any, scale: float | None) -> tuple[Any, ...]:
    query, key, value, dropout, causal, *_ = *args, False, False
    if dropout:
        raise RuntimeError("_scaled_dot_product_flash_attention_for_cpu takes no dropout")
    mask, causal = _aligned_first(query, key, mask, causal)
    return query, key, value, mask, None, causal, scale, 0.0


def _aligned_first(
    query: torch.Tensor, key: torch.Tensor, mask: Any, causal: bool
) -> tuple[Any, bool]:
    """For `causal`, PyTorch lines up the first query and key, and the server the last."""
    if not causal or query.shape[-2] == key.shape[-2]:
        return mask, causal
    is_seen = query.new_ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
    if mask is None:
        return is_seen, False
    return mask.masked_fill(~is_seen, False if mask.dtype is torch.bool else -torch.inf), False
