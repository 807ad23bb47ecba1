"""Fourier transforms: the array API's `fft` extension."""

from ._ops import *
