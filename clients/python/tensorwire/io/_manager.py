"""Numbered checkpoints of a training run."""

from __future__ import annotations

import operator
import re
from typing import Any

import numpy as np

from .. import _errors, _nest
from .._tensor import Tensor
from .._variable import Variable
from ..random import _state_of
from ._checkpoints import named_leaves, reader_in, send, session_of
from ._files import Uri, as_uri

RANDOM_STATE = "_RANDOM_STATE"


class CheckpointManager:
    """Saves and restores a run's variables, its optimisers and the session's random state.

    Args:
        folder: Gets a TensorFlow checkpoint `ckpt-STEP` for each save, and a `checkpoint` file.
        state: A nest of variables, and of objects with `state_dict` and `load_state_dict`.
        keep: How many of the latest checkpoints stay. None keeps all.
    """

    def __init__(self, folder: Uri, state: Any, *, keep: int | None = 3) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise _errors.InvalidArgumentError(f"keep must be 1 or more, or None, got {keep}")
        self._folder, self._state = as_uri(folder), state
        self._keep = None if keep is None else operator.index(keep)
        self._session = session_of(self._leaves(self._parts()))

    @property
    def steps(self) -> list[int]:
        """Those that can be restored, in the order in which they were saved."""
        return list(self._saved())

    def save(self, step: int) -> str:
        """Gives the new checkpoint's prefix. Older ones go only once it is whole."""
        head = ("save_step", self._folder, operator.index(step))
        return send(self._session, head, self._leaves(self._parts(), True), keep=self._keep)

    def restore(self, step: int | None = None) -> int | None:
        """Returns to a step, by default the last saved, and gives it; or None if there is none.

        If the checkpoint is damaged or does not fit the state, nothing changes.
        """
        saved = self._saved()
        if step is None:
            if not saved:
                return None
            step = list(saved)[-1]
        if step not in saved:
            raise _errors.NotFoundError(f"{self._folder}: has no step {step}, only {list(saved)}")
        parts = self._parts()
        current = dict(self._leaves(parts, True))
        reader = reader_in(self._session, saved[step])
        loaded = reader._load(list(current))
        for name, new in loaded.items():
            old = current[name]
            if isinstance(old, Tensor) and (old.dtype, old.shape) != (new.dtype, new.shape):
                raise _errors.InvalidArgumentError(
                    f"{reader.uri}: tensor {name!r} is {new.dtype}{list(new.shape)}, "
                    f"but the state needs {old.dtype}{list(old.shape)}"
                )
        # Others' code may refuse its state, so it goes before any variable.
        for name, owner, snapshot in parts:
            if not isinstance(owner, Variable):
                values = [_like(old, loaded[key]) for key, old in named_leaves(snapshot, name)]
                owner.load_state_dict(_nest.unflatten(_nest.flatten(snapshot)[1], values))
        for name, old in current.items():
            if isinstance(old, Variable):
                old.assign(loaded[name])
        self._session.sync()
        return step

    def _saved(self) -> dict[int, str]:
        prefixes = self._session.channel.ask("checkpoints", self._folder)
        return {int(x[1]): x.string for prefix in prefixes if (x := re.search(r"-(\d+)$", prefix))}

    def _parts(self) -> list[tuple[str, Any, Any]]:
        """Each leaf of the state, with its name and what there is to save of it."""
        parts = []
        for name, owner in named_leaves(self._state):
            if not isinstance(owner, Variable) and not hasattr(owner, "load_state_dict"):
                raise _errors.DTypeError(
                    f"CheckpointManager: {name!r} is a {type(owner).__name__}, which cannot be "
                    "restored; give a tw.Variable, or an object with a state_dict"
                )
            parts.append(
                (name, owner, owner if isinstance(owner, Variable) else owner.state_dict())
            )
        return parts

    def _leaves(
        self, parts: list[tuple[str, Any, Any]], random: bool = False
    ) -> list[tuple[str, Any]]:
        leaves = [pair for name, _, snapshot in parts for pair in named_leaves(snapshot, name)]
        if random:
            leaves.append((RANDOM_STATE, _state_of(self._session)))
        # A Python float would be rounded to the default float.
        return [(name, np.asarray(x) if isinstance(x, float) else x) for name, x in leaves]


def _like(old: object, new: Tensor) -> object:
    if isinstance(old, Tensor):
        return new
    return new.numpy() if isinstance(old, np.ndarray | np.generic) else new.numpy().item()
