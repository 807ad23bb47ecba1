"""PyTorch's dtypes and the server's."""

from __future__ import annotations

import torch

import tensorwire as tw
from tensorwire._dtypes import BY_NAME

TO_TORCH: dict[tw.DType, torch.dtype] = {
    dtype: getattr(torch, name) for name, dtype in BY_NAME.items()
}


class _FromTorch(dict[torch.dtype, tw.DType]):
    def __missing__(self, dtype: torch.dtype) -> tw.DType:
        raise NotImplementedError(f"the tw device has no {dtype}")


FROM_TORCH = _FromTorch({theirs: ours for ours, theirs in TO_TORCH.items()})
