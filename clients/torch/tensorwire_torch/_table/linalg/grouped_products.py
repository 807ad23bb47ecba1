"""Matrix products in groups of unequal sizes, as a mixture of experts has."""

from __future__ import annotations

import itertools

import torch

from ..rows import decomposes


@decomposes("_grouped_mm", reads=True)
def grouped_mm(
    a: torch.Tensor,
    b: torch.Tensor,
    ends: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """A stack has a matrix for each group, and a lone matrix is cut at `ends`."""
    if bias is not None or out_dtype not in (None, a.dtype):
        raise NotImplementedError("_grouped_mm is not implemented with a bias or another dtype")
    if not {a.ndim, b.ndim} <= {2, 3} or (ends is None) != (a.ndim == b.ndim == 3):
        raise RuntimeError("_grouped_mm needs two stacks of matrices, or a matrix and offsets")
    if ends is None:
        return torch.bmm(a, b)
    if any(x.ndim == 3 and len(x) != len(ends) for x in (a, b)):
        raise RuntimeError("_grouped_mm: matrix batch sizes have to match")
    bounds = [0, *ends.tolist()]
    parts = list(itertools.starmap(slice, itertools.pairwise(bounds)))
    if a.ndim == b.ndim:
        return torch.stack([a[:, part] @ b[part] for part in parts])
    used = [(at, part) for at, part in enumerate(parts) if part.stop > part.start]
    if a.ndim == 2:
        rest = a.new_zeros(len(a) - bounds[-1], b.shape[2])
        return torch.cat([*(a[part] @ b[at] for at, part in used), rest])
    rest = a.new_zeros(a.shape[1], b.shape[1] - bounds[-1])
    return torch.cat([*(a[at] @ b[:, part] for at, part in used), rest], 1)
