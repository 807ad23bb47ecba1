"""Checks gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dispatch, _nest
from ._creation import copies
from ._dtypes import as_dtype
from ._errors import FailedPreconditionError
from ._ops import real, sum as total
from ._tape import grad
from ._tensor import Tensor, to_tensor

Flat = Callable[[list[Tensor]], list[Tensor]]
Projected = Callable[[list[Tensor]], Tensor]

DIRECTIONS = 2


class GradientCheckError(FailedPreconditionError, AssertionError):
    """A gradient disagrees with finite differences."""


def check_gradients(
    f: Callable[..., Any],
    args: Sequence[Any],
    *,
    order: int = 1,
    step: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    seed: int = 0,
) -> None:
    """Raises `GradientCheckError` unless the gradients of `f(*args)` match central differences.

    Float arguments become float64 and complex ones complex128, and each is moved along random
    directions. The results are weighted at random, since a plain sum hides errors that cancel, as
    in softmax.

    Args:
        f: A function of tensors, which gives a tensor or a nest of them.
        args: Its arguments, which may be nested. Only the floating-point ones are moved.
        order: 2 also checks the gradients of the gradients, and so on.
        step: How far to move the arguments.
        rtol: The error allowed, relative to the slope.
        atol: The error allowed beyond that.
        seed: Chooses the directions and weights.
    """
    leaves, structure = _nest.flatten(tuple(args) if isinstance(args, list | tuple) else (args,))
    session = _dispatch.session_of(leaves)
    moved = [at for at, leaf in enumerate(leaves) if np.asarray(leaf).dtype.kind in "fc"]
    point = [_precise(np.asarray(leaves[at])) for at in moved]
    if not moved:
        raise FailedPreconditionError("check_gradients: needs a floating-point argument")
    random = np.random.default_rng(seed)

    def upload(arrays: Sequence[NDArray[Any]]) -> list[Tensor]:
        return [to_tensor(array, None, session) for array in arrays]

    def noise(like: Tensor | NDArray[Any]) -> NDArray[Any]:
        re, im = random.standard_normal((2, *like.shape))
        return np.asarray(re + 1j * im if as_dtype(like.dtype).host.kind == "c" else re)

    def flat(tensors: list[Tensor]) -> list[Tensor]:
        given = dict(enumerate(leaves)) | dict(zip(moved, tensors, strict=True))
        results = _nest.flatten(f(*copies(_nest.unflatten(structure, given.values()))))[0]
        return [y for y in results if isinstance(y, Tensor) and y.dtype.host.kind in "fc"]

    def value_at(projected: Projected, index: int, move: NDArray[Any]) -> float:
        return float(projected(upload([*point[:index], point[index] + move, *point[index + 1 :]])))

    function: Flat = flat
    for level in range(1, order + 1):
        weights = upload([noise(y) for y in function(upload(point))])
        if not weights:
            raise FailedPreconditionError(
                "check_gradients: the function must give a floating-point tensor"
            )
        projected = _projection(function, weights)
        function = grad(projected)
        for index, gradient in enumerate([x.numpy() for x in function(upload(point))]):
            for direction in (noise(gradient) for _ in range(DIRECTIONS)):
                ahead, behind = (value_at(projected, index, x * direction) for x in (step, -step))
                expected, got = (ahead - behind) / (2 * step), np.vdot(gradient, direction).real
                if not abs(got - expected) <= atol + rtol * abs(expected):
                    raise GradientCheckError(
                        f"check_gradients: at order {level}, the slope for argument {moved[index]} "
                        f"is {got:.9g} by the gradient but {expected:.9g} by finite differences"
                    )


def _precise(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _projection(function: Flat, weights: Sequence[Tensor]) -> Projected:
    def projected(xs: list[Tensor]) -> Tensor:
        first, *rest = (
            total(real(y * weight)) for y, weight in zip(function(xs), weights, strict=True)
        )
        return sum(rest, first)

    return projected
