"""The table of ops, by family. `rows` says what a row is."""

from . import draws, linalg, maths, nn, special, tensors, training
from .rows import TABLE

__all__ = ["TABLE"]
