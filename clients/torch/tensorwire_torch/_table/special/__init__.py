"""Special functions, which are built from elementwise ops."""

from . import bessel, error_functions, gamma, polynomials, series
