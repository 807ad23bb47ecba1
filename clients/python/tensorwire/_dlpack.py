"""Takes tensors from other libraries. `Tensor.__dlpack__` is the way out."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._creation import asarray
from ._errors import CopyNeededError
from ._tensor import Tensor


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor from any array in host memory that speaks DLPack. The values are copied."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise CopyNeededError("from_dlpack: copy=False, but a tensor lives on the server")
    return asarray(np.from_dlpack(x), device=device)
