"""Published functions: stored on the server with their weights, for any client to call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import msgpack
import numpy as np

from . import _errors, _nest, _transfer
from ._connect import default_session
from ._dtypes import BY_NAME
from ._function import Function, argument_names
from ._sealed import Sealed
from ._session import Session
from ._spec import TensorSpec
from ._tracing import Trace


def publish(
    name: str, f: Callable[..., Any], *specs: Any, overwrite: bool = False, shared: bool = False
) -> int:
    """Stores `f` under `name`, with the values that its variables have now. Gives the version.

    Args:
        name: Letters, digits and any of `_ . -`.
        f: A function of tensors. It must not assign to a Variable.
        specs: A `TensorSpec`, or a nest of them, for each argument. They may be left out for a
            `tw.function` that has an `input_signature`.
        overwrite: Add a version if the name is taken. Callers switch to it all at once.
        shared: Let other tenants call it, as `TENANT:NAME`.
    """
    session = default_session()
    trace, names = traced_with_names("publish", f, specs)
    options = {**names, "overwrite": bool(overwrite), "shared": bool(shared)}
    session.sync()
    return int(session.channel.ask("publish", trace.id, name, options))


def traced_with_names(
    verb: str, f: Callable[..., Any], specs: tuple[Any, ...]
) -> tuple[Trace, dict[str, Any]]:
    """The trace of `f`, and the options that name its inputs and outputs."""
    signature = f._signature if isinstance(f, Function) and not specs else None
    leaves, structure = signature or _nest.flatten(specs)
    if not all(isinstance(spec, TensorSpec) for spec in leaves):
        raise _errors.DTypeError(f"{verb}: needs a tw.TensorSpec for each argument")
    trace = Trace(default_session(), leaves, lambda traced: f(*_nest.unflatten(structure, traced)))
    call = (tuple, None, (structure, _nest.flatten({})[1]))
    return trace, {
        "inputs": argument_names(f, call),
        "outputs": _nesting(trace.results([_Result()] * trace.result_count), itertools.count()),
    }


class _Result:
    """Stands where the function returned a tensor."""


def _nesting(part: Any, numbers: Iterator[int]) -> Any:
    if isinstance(part, _Result):
        return next(numbers)
    if hasattr(part, "_asdict"):
        part = part._asdict()
    if isinstance(part, dict):
        return {"fields": {str(key): _nesting(item, numbers) for key, item in part.items()}}
    if isinstance(part, list | tuple):
        return [_nesting(item, numbers) for item in part]
    part = part.item() if isinstance(part, np.generic) else part
    if part is None or isinstance(part, str | int | float):
        return {"value": part}
    raise _errors.DTypeError(f"a result cannot be a {type(part).__name__}")


class PublishedFunction(Sealed):
    """What `tw.published` gives. Calling it takes arrays, and gives NumPy arrays.

    `inputs` has each input's spec by name, and `outputs` the specs of the results, nested.
    """

    def __init__(self, session: Session, name: str, version: int | None) -> None:
        self._session, self._pinned = session, version
        self.name = name
        found = self._request("GET")
        self.version: int = found["version"]
        self.inputs = {each["name"]: _as_spec(each) for each in found["inputs"]}
        self.outputs = _map_tensors(_as_spec, found["outputs"])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        names = list(self.inputs)
        if len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)]):
            raise _errors.InvalidArgumentError(f"{self.name} takes each of {names} once")
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        inputs = {name: self._encode(name, value) for name, value in given.items()}
        reply = self._request("POST", msgpack.packb({"inputs": inputs}))
        self.version = reply["version"]
        return _map_tensors(_transfer.from_fields, reply["outputs"])

    def delete(self) -> None:
        """Deletes the version that was asked for, or else all of them."""
        self._request("DELETE")

    def __repr__(self) -> str:
        return f"<published {self.name}({', '.join(self.inputs)}), version {self.version}>"

    def _encode(self, name: str, value: Any) -> dict[str, Any]:
        if name not in self.inputs:
            raise _errors.InvalidArgumentError(
                f"{self.name} takes {list(self.inputs)}, not {name!r}"
            )
        array, dtype = np.asarray(value), self.inputs[name].dtype
        if array.size and array.dtype.kind in "iu" and dtype.host.kind in "iu":
            limits = np.iinfo(dtype.host)
            if not limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
                raise _errors.ScalarOverflowError(
                    f"{name}: a number is outside the range of {dtype}"
                )
        elif array.size and not np.can_cast(array.dtype, dtype.host, "same_kind"):
            raise _errors.DTypeError(f"{name}: must be {dtype}, got {array.dtype}")
        return _transfer.to_fields(array, dtype)

    def _request(self, method: str, body: bytes = b"") -> Any:
        return _request(self._session, method, self.name, self._pinned, body)


def _request(
    session: Session, method: str, name: str, version: int | None, body: bytes = b""
) -> Any:
    query = "" if version is None else f"?version={int(version)}"
    path = f"/v1/functions/{quote(name, safe='')}{'/call' if body else ''}{query}"
    with session.channel.lock:
        return session.channel.transport.request(method, path, body)


def _as_spec(fields: dict[str, Any]) -> TensorSpec:
    shape = fields["shape"] and [int(x) if isinstance(x, float) else x for x in fields["shape"]]
    return TensorSpec(shape, fields["dtype"])


def _map_tensors(convert: Callable[[dict[str, Any]], Any], part: Any) -> Any:
    if isinstance(part, list):
        return [_map_tensors(convert, item) for item in part]
    if not isinstance(part, dict):
        return part
    # The function's own dicts may have these keys too.
    dtype, shape = part.get("dtype"), part.get("shape", {})
    if isinstance(dtype, str) and dtype in BY_NAME and isinstance(shape, list | None):
        return convert(part)
    return {key: _map_tensors(convert, item) for key, item in part.items()}


def published(name: str, version: int | None = None) -> PublishedFunction:
    """A function that has been published. Without `version`, each call runs the latest."""
    return PublishedFunction(default_session(), name, version)


def unpublish(name: str, version: int | None = None) -> None:
    """Deletes one version of a function, or else all. It works on a damaged one too."""
    _request(default_session(), "DELETE", name, version)
