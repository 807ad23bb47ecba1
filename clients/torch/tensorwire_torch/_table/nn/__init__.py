"""Layers and losses."""

from . import (
    activations,
    attention,
    bags,
    convolution,
    ctc,
    detection,
    distances,
    losses,
    margins,
    normalization,
    pooling,
    recurrent,
    resampling,
    rrelu,
    taps,
    transformers,
    weight_norm,
)
