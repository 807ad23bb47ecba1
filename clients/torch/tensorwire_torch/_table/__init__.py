"""The table of ops, by family. `rows` says what a row is."""

from . import (
    activations,
    attention,
    convolution,
    creation,
    elementwise,
    indexing,
    losses,
    movement,
    normalization,
    products,
    random,
    recurrent,
    reductions,
    training,
)
from .rows import TABLE

__all__ = ["TABLE"]
