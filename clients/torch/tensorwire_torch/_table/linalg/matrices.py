"""What the rows of linear algebra share: checks of arguments, and reports of bad matrices."""

from __future__ import annotations

import torch
from torch._subclasses.fake_tensor import is_fake

import tensorwire as tw

from ..rows import decomposes

_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def require_matrices(op: str, *stacks: torch.Tensor) -> None:
    for x in stacks:
        if x.ndim < 2:
            raise RuntimeError(f"{op}: The input tensor must have at least 2 dimensions.")
        if x.dtype not in _DTYPES or x.dtype is not stacks[0].dtype:
            raise RuntimeError(
                f"{op}: Expected floating point or complex tensors of one dtype, and not of low "
                f"precision. Got {' and '.join(str(each.dtype) for each in stacks)}"
            )


def require_square(op: str, a: torch.Tensor) -> None:
    require_matrices(op, a)
    if a.shape[-1] != a.shape[-2]:
        raise RuntimeError(
            f"{op}: A must be batches of square matrices, but they are {a.shape[-2]} by "
            f"{a.shape[-1]} matrices"
        )


def require_system(op: str, a: torch.Tensor, b: torch.Tensor, left: bool = True) -> None:
    require_square(op, a)
    require_matrices(op, a, b)
    if a.shape[-1] != b.shape[-2 if left else -1]:
        raise RuntimeError(
            f"{op}: Incompatible shapes of A and B for the equation "
            f"{'AX' if left else 'XA'} = B ({list(a.shape)} and {list(b.shape)})"
        )


def identity_like(a: torch.Tensor) -> torch.Tensor:
    return torch.eye(a.shape[-2], a.shape[-1], dtype=a.dtype, device=a.device)


def no_failures(a: torch.Tensor) -> torch.Tensor:
    """LAPACK's `info` for a stack whose matrices are all sound."""
    return a.new_zeros(a.shape[:-2], dtype=torch.int32)


def has_failed(result: torch.Tensor) -> bool:
    """Whether the server refused a matrix, or made a NaN. It waits to hear.

    A graph cannot ask, so there the server's refusal comes when a result is read.
    """
    if is_fake(result):
        return False
    try:
        return bool(result.isnan().any())
    except tw.linalg.LinAlgError:
        return True


@decomposes("_linalg_check_errors")
def check_errors(info: torch.Tensor, op: str, *, is_matrix: bool) -> None:
    if not is_fake(info):
        torch.ops.aten._linalg_check_errors(info.cpu(), op, is_matrix=is_matrix)


def checked(op: str, info: torch.Tensor, is_wanted: bool) -> torch.Tensor:
    if is_wanted:
        check_errors(info, op, is_matrix=info.ndim == 0)
    return info


def first_zero_pivot(packed: torch.Tensor) -> torch.Tensor:
    """It counts from 1, and is 0 if there is none."""
    return torch.nn.functional.pad(packed.diagonal(0, -2, -1) == 0, (1, 0)).int().argmax(-1).int()
