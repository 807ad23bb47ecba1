"""Where the keys of random draws come from.

The state is a generator on the client, so saving and restoring it, as gradient checkpointing does
at every layer, costs no round trip. Each draw takes a key from it, and the server makes the values.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np
import torch

import tensorwire as tw
from tensorwire import _transfer

generator = torch.Generator()
generator.manual_seed(torch.initial_seed())

# While a graph is traced, it gives the state for each draw, or None for the session's own stream.
traced: ContextVar[Callable[[], tw.Tensor | None] | None] = ContextVar("states", default=None)


def fresh_state(session: tw.Session, source: torch.Generator | None = None) -> tw.Tensor:
    key = torch.randint(2**63 - 1, (), generator=source or generator, device="cpu").item()
    return _transfer.upload_bits(tw.Tensor, np.array([key, 0], "<u8"), tw.uint64, session)


def next_state(source: torch.Generator | None) -> tw.Tensor | None:
    states = traced.get()
    return states() if states else fresh_state(tw.default_session(), source)
