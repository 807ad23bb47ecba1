"""Matrix products."""

from __future__ import annotations

import tensorwire as tw

from ..rows import Operand, Out, Tensor, lowers, operand, require_one_dtype


@lowers("mm bmm mv dot")
def product(out: Out, a: Tensor, b: Tensor) -> Tensor:
    require_one_dtype("matmul", a, b)
    if a.dtype is tw.bool:
        raise NotImplementedError("matmul is not implemented for torch.bool")
    return tw.matmul(a, b)


@lowers("vdot")
def vdot(out: Out, a: Tensor, b: Tensor) -> Tensor:
    require_one_dtype("vdot", a, b)
    return tw.vecdot(a, b)


@lowers("_int_mm")
def int_mm(out: Out, a: Tensor, b: Tensor) -> Tensor:
    return tw.matmul(a, b, dtype=out.dtype)


def _scaled_sum(out: Out, x: Tensor, y: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    y = y if alpha == 1 else y * operand(alpha, out.dtype)
    # With no weight, a NaN in `x` is left out.
    return y if beta == 0 else y + (x if beta == 1 else x * operand(beta, out.dtype))


@lowers("addmm addmv baddbmm", any_float=True)
def addmm(
    out: Out, x: Tensor, a: Tensor, b: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    require_one_dtype("addmm", x, a)
    return _scaled_sum(out, x, product(out, a, b), beta, alpha)


@lowers("addbmm", any_float=True)
def addbmm(
    out: Out, x: Tensor, a: Tensor, b: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    require_one_dtype("addbmm", x, a)
    return _scaled_sum(out, x, tw.sum(product(out, a, b), axis=0, dtype=out.dtype), beta, alpha)
