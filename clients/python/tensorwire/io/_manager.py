"""Numbered checkpoints of a training run."""

from __future__ import annotations

import contextlib
import copy
import json
import operator
import re
from typing import Any

import numpy as np

from .. import _errors
from .._sealed import Sealed
from .._tensor import Tensor
from .._variable import Variable
from ..random import _state_of
from ._checkpoints import CheckpointReader, named_leaves, reader_in, send, session_of
from ._files import Uri, as_uri
from ._splits import splits_of
from ._state import record_of, unrecorded_value, value_of

RANDOM_STATE = "_RANDOM_STATE"
# JSON, as a uint8 tensor so that every client can load the checkpoint whole.
RECORDS = "_STATE_DICTS"
SPLIT_SEEDS = "_SPLIT_SEEDS"


class CheckpointManager(Sealed):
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
        self._session = session_of(named_leaves(self._parts()))

    @property
    def steps(self) -> list[int]:
        """Those that can be restored, in the order in which they were saved."""
        return list(self._saved())

    def save(self, step: int) -> str:
        """Gives the new checkpoint's prefix. Older ones go only once it is whole."""
        head = ("save_step", self._folder, operator.index(step))
        variables, snapshots = self._parts()
        leaves: list[tuple[str, Any]] = [*variables.items()]
        records = {name: record_of(value, name, leaves) for name, value in snapshots.items()}
        leaves.append((RANDOM_STATE, _state_of(self._session)))
        if records:
            leaves.append((RECORDS, np.frombuffer(json.dumps(records).encode(), np.uint8)))
        if seeds := splits_of(self._session).seeds_to_save():
            leaves.append((SPLIT_SEEDS, np.array(seeds, np.uint64)))
        return send(self._session, head, leaves, keep=self._keep)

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
        variables, snapshots = self._parts()
        variables[RANDOM_STATE] = _state_of(self._session)
        reader = reader_in(self._session, saved[step])
        seeds = (
            reader._load([SPLIT_SEEDS])[SPLIT_SEEDS].tolist()
            if SPLIT_SEEDS in reader._stored
            else []
        )
        splits_of(self._session).require_match(seeds)
        loaded = reader._load(list(variables))
        for name, old in variables.items():
            new = loaded[name]
            if (old.dtype, old.shape) != (new.dtype, new.shape):
                raise _errors.InvalidArgumentError(
                    f"{reader.uri}: tensor {name!r} is {new.dtype}{list(new.shape)}, "
                    f"but the state needs {old.dtype}{list(old.shape)}"
                )
        # Others' code may refuse its state, so it goes before any variable.
        self._load_state_dicts(_state_dicts_in(reader, snapshots), snapshots)
        for name, old in variables.items():
            old.assign(loaded[name])
        self._session.sync()
        splits_of(self._session).resume(seeds)
        return step

    def _load_state_dicts(self, values: dict[str, Any], snapshots: dict[str, Any]) -> None:
        """If one owner refuses, all go back to what they had."""
        owners = dict(named_leaves(self._state))
        earlier = {name: _copy(snapshots[name]) for name in values}
        with contextlib.ExitStack() as undo:
            for name, value in values.items():
                undo.callback(owners[name].load_state_dict, earlier[name])
                owners[name].load_state_dict(value)
            self._session.sync()
            undo.pop_all()

    def _saved(self) -> dict[int, str]:
        prefixes = self._session.channel.ask("checkpoints", self._folder)
        return {int(x[1]): x.string for prefix in prefixes if (x := re.search(r"-(\d+)$", prefix))}

    def _parts(self) -> tuple[dict[str, Variable], dict[str, Any]]:
        """By name, the state's variables, and what its other leaves give as their `state_dict`."""
        variables: dict[str, Variable] = {}
        snapshots: dict[str, Any] = {}
        for name, owner in named_leaves(self._state):
            if name in variables or name in snapshots:
                raise _errors.InvalidArgumentError(
                    f"CheckpointManager: two parts are named {name!r}"
                )
            if isinstance(owner, Variable):
                variables[name] = owner
            elif hasattr(owner, "load_state_dict"):
                snapshots[name] = owner.state_dict()
            else:
                raise _errors.DTypeError(
                    f"CheckpointManager: {name!r} is a {type(owner).__name__}, which cannot be "
                    "restored; give a tw.Variable, or an object with a state_dict"
                )
        return variables, snapshots


def _copy(snapshot: Any) -> Any:
    """A `state_dict` may give the very containers and variables that loading then changes."""
    if isinstance(snapshot, Tensor):
        return snapshot.read_value() if isinstance(snapshot, Variable) else copy.copy(snapshot)
    if isinstance(snapshot, dict | list):
        made = copy.copy(snapshot)
        for key, item in snapshot.items() if isinstance(snapshot, dict) else enumerate(snapshot):
            made[key] = _copy(item)
        return made
    if type(snapshot) is tuple:
        return tuple(map(_copy, snapshot))
    return copy.copy(snapshot)


def _state_dicts_in(reader: CheckpointReader, snapshots: dict[str, Any]) -> dict[str, Any]:
    stored = {
        name: [x for x in reader._stored if x == name or x.startswith(f"{name}/")]
        for name in snapshots
    }
    dtypes = reader.get_variable_to_dtype_map()
    tensors = reader._load([x for names in stored.values() for x in names if dtypes[x] != "string"])

    def read(name: str) -> Any:
        return tensors[name] if name in tensors else reader.get_tensor(name)

    has_records = snapshots and reader.has_tensor(RECORDS)
    records = json.loads(read(RECORDS).numpy().tobytes()) if has_records else {}
    values = {}
    for name, like in snapshots.items():
        if name in records:
            values[name] = value_of(records[name], like, read)
        elif stored[name]:
            values[name] = unrecorded_value(name, like, stored[name], read)
        elif named_leaves(like):
            raise _errors.NotFoundError(f"{reader.uri}: it has no state for {name!r}")
    return values
