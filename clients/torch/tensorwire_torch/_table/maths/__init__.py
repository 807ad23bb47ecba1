"""Elementwise maths, reductions, scans and Fourier transforms."""

from . import elementwise, fourier, numbers, order_statistics, reductions, scans
