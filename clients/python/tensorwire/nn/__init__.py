"""Ops for neural nets. Channels come last."""

from ._ops import *
