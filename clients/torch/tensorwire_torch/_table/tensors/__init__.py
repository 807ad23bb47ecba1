"""Ops that make, move and pick elements."""

from . import creation, indexing, movement, scatter_reduce, sets
