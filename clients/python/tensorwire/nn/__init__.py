"""Ops for neural nets. Channels come last."""

from ._dropout import dropout as dropout
from ._ops import *
