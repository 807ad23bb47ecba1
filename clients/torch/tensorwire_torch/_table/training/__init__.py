"""Optimisers' steps and loss scaling."""

from . import optimizers, scaling
