"""Prints the worst error of each float32 maths function, in units in the last place (ulp)."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

import tensorwire as tw

Array = NDArray[Any]

FROM_NUMPY = (
    "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh"
)
UNARY: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in FROM_NUMPY.split()},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": special.expit,
    "erf": special.erf,
    "erfc": special.erfc,
}
BINARY = ["atan2", "hypot", "logaddexp", "pow"]
EXPONENTS = [-2, -1, -0.5, 0.5, 2, 3, 4]
CHUNK = 1 << 22


def floats(stride: int) -> Iterator[Array]:
    """Every `stride`th bit pattern, so subnormals, huge values and NaNs are all among them."""
    for start in range(0, 1 << 32, stride * CHUNK):
        end = min(start + stride * CHUNK, 1 << 32)
        yield np.arange(start, end, stride).astype(np.uint32).view(np.float32)


def partners(name: str, x: Array, random: np.random.Generator) -> Array:
    """Half are any float; the rest are chosen so that both operands matter to the result."""
    spread = random.uniform(-1, 1, x.shape)
    chosen = 150 * spread / np.log2(abs(x)) if name == "pow" else 3 * spread * x
    anything = random.integers(0, 1 << 32, x.shape, np.uint32).view(np.float32)
    return np.where(random.random(x.shape) < 0.5, chosen.astype(np.float32), anything)


def is_subnormal(x: Array) -> Array:
    return np.asarray((x != 0) & (abs(x) < np.finfo(np.float32).tiny))


def worst_error(got: tw.Tensor, exact: Array, *, normal: bool) -> float:
    values = got.numpy()
    both_overflow = np.isinf(values) & (values == exact.astype(np.float32))
    same = both_overflow | (np.isnan(values) & np.isnan(exact)) | (is_subnormal(exact) & normal)
    last_place = np.ldexp(1.0, np.maximum(np.frexp(abs(exact) + 2.0**-200)[1], -125) - 24)
    # An infinity counts as the first value past the largest float.
    errors = abs(np.clip(values.astype(np.float64), -(2.0**128), 2.0**128) - exact) / last_place
    return float(np.nan_to_num(errors[~same], nan=np.inf).max(initial=0))


def errors_on(
    x: Array, random: np.random.Generator, *, normal: bool = False
) -> Iterator[tuple[str, float]]:
    """With `normal`, subnormal operands and results are left out."""

    def kept(operand: Array) -> Array:
        return np.where(is_subnormal(operand) & normal, np.float32(0), operand)

    x = kept(x)
    tensor, wide = tw.asarray(x), x.astype(np.float64)
    for name, reference in UNARY.items():
        yield name, worst_error(getattr(tw, name)(tensor), reference(wide), normal=normal)
    for name in BINARY:
        y = kept(partners(name, x, random))
        exact = getattr(np, name)(wide, y)
        yield name, worst_error(getattr(tw, name)(tensor, y), exact, normal=normal)
    for exponent in EXPONENTS:
        exact = np.pow(wide, np.full_like(wide, exponent))
        yield "x ** constant", worst_error(tensor**exponent, exact, normal=normal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stride", type=int, default=257, help="1 tries every float32")
    parser.add_argument("--normal", action="store_true", help="leaves subnormals out, for a GPU")
    flags = parser.parse_args()
    worst: dict[str, float] = {}
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        for x in floats(flags.stride):
            for name, error in errors_on(x, random, normal=flags.normal):
                worst[name] = max(worst.get(name, 0), error)
    for name, error in worst.items():
        print(f"{name}: {error:.2f}")


if __name__ == "__main__":
    main()
