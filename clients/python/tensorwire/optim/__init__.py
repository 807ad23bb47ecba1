"""Optimisers. Each step is an op of the server's table; the classes hold its state."""

from ._ops import *
from ._optimizers import (
    Optimizer as Optimizer,
    clip_by_global_norm as clip_by_global_norm,
    clip_by_value as clip_by_value,
)
from ._rules import *
from ._schedules import *
