"""Fourier transforms. PyTorch builds all of `torch.fft`, and `stft`, from these three."""

from __future__ import annotations

from typing import Literal

import tensorwire as tw

from ..rows import Out, Sizes, Tensor, lowers

# By PyTorch's codes, which divide by 1, by the root of the length, and by the length.
_NORMS: tuple[Literal["backward", "ortho", "forward"], ...] = ("backward", "ortho", "forward")


@lowers("_fft_c2c")
def complex_to_complex(out: Out, x: Tensor, dims: Sizes, scaling: int, forward: bool) -> Tensor:
    if not dims:
        return x
    if forward:
        return tw.fft.fftn(x, axes=tuple(dims), norm=_NORMS[scaling])
    return tw.fft.ifftn(x, axes=tuple(dims), norm=_NORMS[2 - scaling])


@lowers("_fft_r2c")
def real_to_complex(out: Out, x: Tensor, dims: Sizes, scaling: int, onesided: bool) -> Tensor:
    transform = tw.fft.rfftn if onesided else tw.fft.fftn
    return transform(x, axes=tuple(dims), norm=_NORMS[scaling])


@lowers("_fft_c2r")
def complex_to_real(out: Out, x: Tensor, dims: Sizes, scaling: int, length: int) -> Tensor:
    sizes = tuple(int(out.shape[dim]) for dim in dims)
    return tw.fft.irfftn(x, s=sizes, axes=tuple(dims), norm=_NORMS[2 - scaling])
