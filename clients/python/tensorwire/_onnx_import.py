"""Sends an ONNX model to the server, and calls the function that it becomes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from . import _devices, _dispatch, _errors
from ._connect import default_session
from ._drawing import GraphPicture
from ._function import as_argument
from ._handle import Remote
from ._progress import on_server, showing
from ._published import as_spec
from ._sealed import Sealed
from ._session import Session
from ._tensor import Tensor, run_many, to_tensor
from ._variable import Variable


class Model(Sealed):
    """What `tw.onnx.load` gives. Calling it gives a dict of tensors, by the outputs' names.

    `inputs` and `outputs` have a `TensorSpec` for each name. `variables` has the weights by name,
    if the model was loaded as trainable.
    """

    def __init__(self, function: Remote, found: dict[str, Any]) -> None:
        self._function, self._nesting = function, found["nesting"]
        session = function.session
        self.variables = {
            each["name"]: Variable._wrap(session.spec_from_wire(each), function.id + at)
            for at, each in enumerate(found["variables"], 1)
        }
        self._variables = tuple(self.variables.values())
        self.inputs = {each["name"]: as_spec(each) for each in found["inputs"]}
        self._results = [as_spec(each) for each in found["outputs"]]
        self._order = [each["name"] for each in found["outputs"]]
        self.outputs = self._nested(self._results)

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        names, session = list(self.inputs), self._function.session
        own = enumerate(self._variables if session._rebindings else (), self._function.id + 1)
        if any(variable._id != id for id, variable in own):
            raise _errors.FailedPreconditionError(
                "tw.attach cannot replace an ONNX model's variables; load it again, and assign them"
            )
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        if given.keys() != self.inputs.keys() or len(args) + len(kwargs) != len(names):
            got = [*names[: len(args)], *kwargs] if len(args) <= len(names) else len(args)
            raise _errors.InvalidArgumentError(f"the model takes each of {names} once, got {got}")
        operands = [as_argument(given[name], spec, session) for name, spec in self.inputs.items()]
        try:
            attrs = (("function", self._function.id),)
            return self._nested(run_many("call", operands, attrs, len(self._results), session))
        except _errors.InvalidArgumentError as error:
            for at, name in enumerate(names):
                error.args = (str(error).replace(f"call: argument {at} must", f"{name}: must"),)
            raise

    def graph(self) -> GraphPicture:
        """The function that the model became."""
        return GraphPicture(self._function, list(self.inputs))

    def __repr__(self) -> str:
        return f"<ONNX model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def _nested(self, results: Sequence[Any]) -> dict[str, Any]:
        # A JavaScript object would have put names such as "10" and "9" in another order.
        fields = self._nesting["fields"]
        parts = {name: fields[name] for name in (*self._order, *fields)}
        return {
            name: [results[int(at)] for at in part]
            if isinstance(part, list)
            else results[int(part)]
            for name, part in parts.items()
        }


def load(source: bytes | str | os.PathLike[str] | Any, *, trainable: bool = False) -> Model:
    """Imports an ONNX model.

    Args:
        source: The model's bytes, an `onnx.ModelProto`, the path of a local file, or a URI or a
            path in the server's storage. External data is read from beside the file.
        trainable: Keep the weights as variables, in the file's own layout.
    """
    session = default_session()
    options = {"trainable": bool(trainable)}
    function = Remote(session, _dispatch.open_ended_ids())

    def ask(model: object, **more: object) -> Any:
        with showing("importing the model", on_server(session)):
            return session.channel.ask("load_onnx", function.id, model, {**options, **more})

    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    if isinstance(source, str) and "://" not in source and Path(source).expanduser().exists():
        source = Path(source)
    if isinstance(source, str):
        try:
            return Model(function, ask(source))
        except (_errors.NotFoundError, _errors.FailedPreconditionError) as error:
            if "://" in source:
                raise
            raise _errors.NotFoundError(f"there is no local file {source!r}, and {error}") from None
    path = Path(source).expanduser() if isinstance(source, os.PathLike) else None
    whole = _upload(path or cast(bytes, source), session)
    named = {"name": path.name} if path else {}
    found = ask(whole._id, **named, files=None if path else {})
    if path and "needs" in found:
        files = {name: _upload(_beside(path, name), session) for name in found["needs"]}
        found = ask(whole._id, **named, files={name: x._id for name, x in files.items()})
    return Model(function, found)


def _upload(source: Path | bytes, session: Session) -> Tensor:
    if not isinstance(source, Path):
        array = np.frombuffer(source, np.uint8)
    else:
        array = np.memmap(source, mode="r") if source.stat().st_size else np.empty(0, np.uint8)
    with _devices.device("CPU:0"):
        return to_tensor(array, None, session)


def _beside(model: Path, name: str) -> Path:
    """A file may not have us send what lies elsewhere. In a download cache, both are links."""
    target, homes = (
        (model.parent / name).resolve(),
        (model.parent.resolve(), model.resolve().parent),
    )
    if not any(target.is_relative_to(home) for home in homes):
        raise _errors.PermissionDeniedError(f"{model}: its data, {name!r}, lies outside its folder")
    return target
