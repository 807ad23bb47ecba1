"""What `torch.autocast("tw")` casts: the choices that PyTorch makes on CUDA."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .._device.places import NAME
from .variants import Op, op_named

_NARROW = """
    _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution einsum gru_cell
    linalg_multi_dot linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell
"""
_FLOAT32 = """
    acos asin binary_cross_entropy binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity cross_entropy_loss cumprod cumsum dist erfinv exp expm1 frobenius_norm.dim
    group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm linalg_matrix_norm
    linalg_matrix_norm.str_ord linalg_vector_norm log log10 log1p log2 log_softmax.int logsumexp
    margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss nll_loss2d
    norm.Scalar norm.ScalarOpt_dim nuclear_norm pdist poisson_nll_loss pow.Scalar pow.Tensor_Scalar
    pow.Tensor_Tensor prod prod.dim_int reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss
    soft_margin_loss softmax.int softplus sum sum.dim_IntList tan triplet_margin_loss
"""
_WIDEST = (
    "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot"
)

_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)


def _is_eligible(x: object) -> bool:
    return (
        isinstance(x, torch.Tensor)
        and x.device.type == NAME
        and x.dtype in (torch.float32, torch.bfloat16, torch.float16)
    )


def _widest(given: Any) -> torch.dtype:
    has_float32 = any(_is_eligible(x) and x.dtype is torch.float32 for x in tree_leaves(given))
    return torch.float32 if has_float32 else torch.get_autocast_dtype(NAME)


def _casting(op: Op, choose: Callable[[Any], torch.dtype], /, *args: Any, **kwargs: Any) -> Any:
    dtype = choose((args, kwargs))
    with torch._C._ExcludeDispatchKeyGuard(_KEY):
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x.to(dtype) if _is_eligible(x) else x, (args, kwargs)
        )
        return op(*args, **kwargs)


def kernels() -> Iterator[tuple[str, Callable[..., Any]]]:
    policies: dict[str, Callable[[Any], torch.dtype]] = {
        _NARROW: lambda _: torch.get_autocast_dtype(NAME),
        _FLOAT32: lambda _: torch.float32,
        _WIDEST: _widest,
    }
    for names, choose in policies.items():
        for name in names.split():
            yield name, functools.partial(_casting, op_named(f"aten::{name}"), choose)
