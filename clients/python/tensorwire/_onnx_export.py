"""Exports a function as an ONNX model. The server writes the model."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, overload

from ._connect import default_session
from ._progress import on_server, showing
from ._publish import traced_with_names
from ._session import PendingSpec
from ._tensor import Tensor
from .io._files import Uri, as_uri


@overload
def export(f: Callable[..., Any], *specs: Any) -> bytes: ...
@overload
def export(f: Callable[..., Any], *specs: Any, to: Uri, external_data: bool = False) -> None: ...
def export(
    f: Callable[..., Any], *specs: Any, to: Uri | None = None, external_data: bool = False
) -> bytes | None:
    """`f` as an ONNX model, with the values that its variables have now.

    Args:
        f: A function of tensors. It must not assign to a Variable.
        specs: A `TensorSpec`, or a nest of them, for each argument. They may be left out for a
            `tw.function` that has an `input_signature`.
        to: A path of this machine, or a URI of the server's storage. By default, it gives bytes.
        external_data: Put the weights beside the model, in `to` + ".data". Past 2 GB they go there
            anyway.
    """
    session = default_session()
    trace, options = traced_with_names("export", f, specs)
    options["external_data"] = bool(external_data)
    session.sync()
    if to is not None and "://" in as_uri(to):
        with showing(f"exporting {as_uri(to)}", on_server(session)):
            session.channel.ask("export_onnx", None, trace.id, {**options, "uri": as_uri(to)})
        return None

    path = None if to is None else Path(to).expanduser()
    options["data_name"] = path and f"{path.name}.data"
    first = session.channel.reserve_ids(2)
    model, data = (Tensor._wrap(PendingSpec(session), first + at) for at in range(2))
    made = session.channel.ask("export_onnx", first, trace.id, options)
    model._spec, data._spec = map(session.spec_from_wire, made)
    if path is None:
        return model.numpy().tobytes()
    files = {path.with_name(options["data_name"]): data} if data.size else {}
    _write_whole({**files, path: model})
    return None


def _write_whole(files: dict[Path, Tensor]) -> None:
    """No file is replaced until all have arrived."""
    partials = {x: x.with_name(f".tensorwire-partial-{os.urandom(8).hex()}") for x in files}
    try:
        for path, contents in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            partials[path].write_bytes(contents.numpy().data)
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
