"""The table of ops, by family. `rows` says what a row is."""

from . import (
    activations,
    attention,
    convolution,
    creation,
    elementwise,
    fourier,
    grouped_products,
    indexing,
    losses,
    movement,
    normalization,
    numbers,
    order_statistics,
    pooling,
    products,
    random,
    recurrent,
    reductions,
    scans,
    scatter_reduce,
    sets,
    training,
)
from .rows import TABLE

__all__ = ["TABLE"]
