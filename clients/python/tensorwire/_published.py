"""Calls a published function."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import msgpack
import numpy as np

from . import _errors, _transfer
from ._connect import default_session
from ._dtypes import BY_NAME
from ._sealed import Sealed
from ._session import Session
from ._spec import TensorSpec

NEW_STATE = "new"


class PublishedFunction(Sealed):
    """What `tw.published` gives. Calling it takes arrays, and gives NumPy arrays.

    `inputs` has each input's spec by name, and `outputs` the specs of the results, nested.
    One with a tokenizer also takes a text, or a list of them. One with state keeps it from call to
    call, until `reset`; calls leave those inputs out, or give them by name to replace them.
    """

    def __init__(self, session: Session, name: str, version: int | None) -> None:
        self._session, self._pinned = session, version
        self.name = name
        found = self._request("GET")
        self.version: int = found["version"]
        self.inputs = {each["name"]: as_spec(each) for each in found["inputs"]}
        self.outputs = _map_tensors(as_spec, found["outputs"])
        self._kept: list[str] = found.get("state", [])
        self._state = NEW_STATE if self._kept else None
        self._takes_text = found.get("text", False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        body = self._body(args, kwargs)
        if self._state:
            [reply] = self._request_once("/call", body)
        else:
            reply = self._request("POST", "/call", msgpack.packb(body))
        self.version, self._state = reply["version"], reply.get("state")
        return _map_tensors(_transfer.from_fields, reply["outputs"])

    def stream(self, *args: Any, steps: int | None = None, **kwargs: Any) -> Iterator[Any]:
        """Gives the results of up to `steps` runs as they come. Each runs on the last one's state.

        If it fails or is left early, the state stays as it was.
        """
        body = self._body(args, kwargs) | ({} if steps is None else {"steps": int(steps)})
        for event in self._request_once("/stream", body):
            if "error" in event:
                raise _errors.from_wire(event["error"])
            if "version" in event:
                self.version, self._state = event["version"], event.get("state")
                return
            yield _map_tensors(_from_json, event["outputs"])
        raise _errors.UnavailableError(f"the stream of {self.name} was cut off")

    def reset(self) -> None:
        """Frees the state, so that the next call starts afresh."""
        if self._state not in (None, NEW_STATE):
            with contextlib.suppress(_errors.NotFoundError):
                _request(self._session, "DELETE", _path(self.name, None, f"/states/{self._state}"))
            self._state = NEW_STATE

    def delete(self) -> None:
        """Deletes the version that was asked for, or else all of them."""
        self._request("DELETE")

    def __repr__(self) -> str:
        return f"<published {self.name}({', '.join(self.inputs)}), version {self.version}>"

    def _body(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        values = [*args, *kwargs.values()]
        if self._takes_text and len(values) == 1 and kwargs.keys() <= {"text"}:
            texts = np.asarray(values[0], object).ravel().tolist()
            if all(isinstance(each, str) for each in texts):
                return {"inputs": {"text": texts}}
        names = [name for name in self.inputs if name not in self._kept]
        if len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)]):
            raise _errors.InvalidArgumentError(f"{self.name} takes each of {names} once")
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        inputs = {name: self._encode(name, value) for name, value in given.items()}
        return {"inputs": inputs, **({"state": self._state} if self._state else {})}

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

    def _request(self, method: str, action: str = "", body: bytes = b"") -> Any:
        return _request(self._session, method, _path(self.name, self._pinned, action), body)

    def _request_once(self, action: str, body: dict[str, Any]) -> Iterator[Any]:
        path = _path(self.name, self._pinned, action)
        return self._session.channel.transport.request_once(path, msgpack.packb(body))


def _path(name: str, version: int | None, action: str = "") -> str:
    query = "" if version is None else f"?version={int(version)}"
    return f"/v1/functions/{quote(name, safe='')}{action}{query}"


def _request(session: Session, method: str, path: str, body: bytes = b"") -> Any:
    with session.channel.lock:
        return session.channel.transport.request(method, path, body)


def _from_json(fields: dict[str, Any]) -> Any:
    host = BY_NAME[fields["dtype"]].host
    if host.kind == "c":
        return np.array(fields["data"], np.finfo(host).dtype).view(host).reshape(fields["shape"])
    return np.array(fields["data"], host).reshape(fields["shape"])


def as_spec(fields: dict[str, Any]) -> TensorSpec:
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
    _request(default_session(), "DELETE", _path(name, version))
