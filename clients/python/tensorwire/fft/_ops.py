# Generated from the op table by `npm run generate`. Do not edit.
"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from tensorwire._dtypes import DTypeLike
from tensorwire._tensor import Tensor, TensorLike, run as _run

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]


def fft(
    x: TensorLike,
    /,
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The discrete Fourier transform, along one axis.

    Args:
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("fft", (x,), (("n", n), ("axis", axis), ("norm", norm)))


def fftfreq(
    n: int, *, d: float = 1, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each entry that `fft` gives.

    Args:
        n: The length of the signal.
        d: The spacing of its samples.
        dtype: By default, the default float.
        device: Where to put the result.
    """
    return _run("fftfreq", (), (("n", n), ("d", d), ("dtype", dtype)), device=device)


def fftn(
    x: TensorLike,
    /,
    *,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The discrete Fourier transform, over several axes.

    Args:
        s: The length along each axis; -1 keeps the size.
        axes: By default, the last `len(s)`, or all of them.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("fftn", (x,), (("s", s), ("axes", axes), ("norm", norm)))


def fftshift(x: TensorLike, /, *, axes: int | Sequence[int] | None = None) -> Tensor:
    """Moves the zero frequency to the middle.

    Args:
        axes: The axes to shift; by default, all.
    """
    return _run("fftshift", (x,), (("axes", axes),))


def hfft(
    x: TensorLike,
    /,
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The real spectrum of a Hermitian signal's first half, along one axis.

    Args:
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("hfft", (x,), (("n", n), ("axis", axis), ("norm", norm)))


def ifft(
    x: TensorLike,
    /,
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The inverse discrete Fourier transform, along one axis.

    Args:
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("ifft", (x,), (("n", n), ("axis", axis), ("norm", norm)))


def ifftn(
    x: TensorLike,
    /,
    *,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The inverse discrete Fourier transform, over several axes.

    Args:
        s: The length along each axis; -1 keeps the size.
        axes: By default, the last `len(s)`, or all of them.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("ifftn", (x,), (("s", s), ("axes", axes), ("norm", norm)))


def ifftshift(x: TensorLike, /, *, axes: int | Sequence[int] | None = None) -> Tensor:
    """Undoes `fftshift`.

    Args:
        axes: The axes to shift; by default, all.
    """
    return _run("ifftshift", (x,), (("axes", axes),))


def ihfft(
    x: TensorLike,
    /,
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The first half of the inverse transform of a real `x`, along one axis.

    Args:
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("ihfft", (x,), (("n", n), ("axis", axis), ("norm", norm)))


def irfft(
    x: TensorLike,
    /,
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The real signal whose spectrum starts with `x`, along one axis.

    Args:
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("irfft", (x,), (("n", n), ("axis", axis), ("norm", norm)))


def irfftn(
    x: TensorLike,
    /,
    *,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The real signal whose spectrum starts with `x`, over several axes.

    Args:
        s: The length along each axis; -1 keeps the size.
        axes: By default, the last `len(s)`, or all of them.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("irfftn", (x,), (("s", s), ("axes", axes), ("norm", norm)))


def rfft(
    x: TensorLike,
    /,
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The first half of the transform of a real signal, along one axis.

    Args:
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("rfft", (x,), (("n", n), ("axis", axis), ("norm", norm)))


def rfftfreq(
    n: int, *, d: float = 1, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each entry that `rfft` gives.

    Args:
        n: The length of the signal.
        d: The spacing of its samples.
        dtype: By default, the default float.
        device: Where to put the result.
    """
    return _run("rfftfreq", (), (("n", n), ("d", d), ("dtype", dtype)), device=device)


def rfftn(
    x: TensorLike,
    /,
    *,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The first half of the transform of a real signal, over several axes.

    Args:
        s: The length along each axis; -1 keeps the size.
        axes: By default, the last `len(s)`, or all of them.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run("rfftn", (x,), (("s", s), ("axes", axes), ("norm", norm)))
