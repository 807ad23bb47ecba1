"""Numbered checkpoints of a training run."""

from __future__ import annotations

import contextlib
import copy
import json
import operator
import re
from typing import Any

import numpy as np

from .. import _dispatch, _errors, _nest
from .._handle import ids_in
from .._progress import on_server, showing
from .._sealed import Sealed
from .._tensor import Tensor
from .._variable import Variable
from ._checkpoints import CheckpointReader, named_leaves, send
from ._files import Uri, as_uri
from ._state import record_of, unrecorded_value, value_of

# JSON, as a uint8 tensor so that every client can load the checkpoint whole.
RECORDS = "_STATE_DICTS"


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
        self._session = _dispatch.session_of(_nest.flatten(self._parts())[0])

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
        if records:
            leaves.append((RECORDS, np.frombuffer(json.dumps(records).encode(), np.uint8)))
        return send(self._session, head, leaves, keep=self._keep, resumable=True)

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
        reader = CheckpointReader(saved[step], _session=self._session)
        pairs = list(zip(variables, ids_in(self._session, variables.values()), strict=True))
        values, owners = _state_dicts_in(reader, snapshots), dict(named_leaves(self._state))
        earlier = {name: _copy(snapshots[name]) for name in values}
        # If an owner refuses its state, or the server the variables, all go back to what they had.
        with contextlib.ExitStack() as undo:
            for name, value in values.items():
                undo.callback(owners[name].load_state_dict, earlier[name])
                owners[name].load_state_dict(value)
            self._session.sync()
            with showing(f"loading {reader.uri}", on_server(self._session)):
                self._session.channel.ask(
                    "restore", reader.uri, pairs, {"listing": reader._listing}
                )
            undo.pop_all()
        return step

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
