"""Stores a function on the server with its weights, for any client to call."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from . import _errors, _nest
from ._connect import default_session
from ._function import Function, argument_names
from ._handle import Remote
from ._onnx_import import Model
from ._spec import TensorSpec
from ._tracing import Trace

# What the server reads beside a tokenizer.json.
TEXT_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "sentence_bert_config.json",
    "modules.json",
    "1_Pooling/config.json",
)


def publish(
    name: str,
    f: Callable[..., Any],
    *specs: Any,
    overwrite: bool = False,
    shared: bool = False,
    state: str | Sequence[str] | Mapping[str, str] = (),
    until: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    truncate: bool | None = None,
    pooling: Literal["mean", "cls", "max", "last"] | None = None,
    normalize: bool | None = None,
) -> int:
    """Stores `f` under `name`, with the values that its variables have now. Gives the version.

    Args:
        name: Letters, digits and any of `_ . -`.
        f: A function of tensors. It must not assign to a Variable.
        specs: A `TensorSpec`, or a nest of them, for each argument. They may be left out for a
            `tw.function` that has an `input_signature`, and for an imported model.
        overwrite: Add a version if the name is taken. Callers switch to it all at once.
        shared: Let other tenants call it, as `TENANT:NAME`.
        state: Arguments that the server keeps for a caller. The result of the same name is the next
            value of each. A dict gives other names for those results.
        until: The bool result that ends a stream.
        tokenizer: A `tokenizer.json`, or its folder. The function then takes text.
        max_tokens: The most tokens of a text, or of a prompt with its completion.
        truncate: If false, a longer text is refused.
        pooling: How an embedding is made of the vectors of a text's tokens.
        normalize: Whether embeddings have length 1. These four follow from the tokenizer's folder.
    """
    kept = [state] if isinstance(state, str) else state
    text = {
        "max_tokens": max_tokens,
        "truncate": truncate,
        "pooling": pooling,
        "normalize": normalize,
    }
    if tokenizer is None and any(value is not None for value in text.values()):
        raise _errors.InvalidArgumentError(f"publish: {', '.join(text)} need a tokenizer")
    session = default_session()
    trace, names = traced_with_names("publish", f, specs)
    options = {
        **names,
        "overwrite": bool(overwrite),
        "shared": bool(shared),
        "state": [[each, state[each] if isinstance(state, Mapping) else each] for each in kept],
        "until": until,
        "text": None if tokenizer is None else {"files": _text_files(tokenizer), **text},
    }
    session.sync()
    return int(session.channel.ask("publish", trace.id, name, options))


def traced_with_names(
    verb: str, f: Callable[..., Any], specs: tuple[Any, ...]
) -> tuple[Remote, dict[str, Any]]:
    """The trace of `f`, and the options that name its inputs and outputs."""
    if isinstance(f, Model) and not specs:
        return f._function, {"inputs": list(f.inputs), "outputs": f._nesting}
    signature = f._signature if isinstance(f, Function) and not specs else None
    leaves, structure = signature or _nest.flatten(specs)
    if not all(isinstance(spec, TensorSpec) for spec in leaves):
        raise _errors.DTypeError(f"{verb}: needs a tw.TensorSpec for each argument")
    trace = Trace(default_session(), leaves, lambda traced: f(*_nest.unflatten(structure, traced)))
    call = (tuple, None, (structure, _nest.flatten({})[1]))
    return trace, {
        "inputs": list(f.inputs) if isinstance(f, Model) else argument_names(f, call),
        "outputs": _nesting(trace.results([_Result()] * trace.result_count), itertools.count()),
    }


def _text_files(path: str | os.PathLike[str]) -> dict[str, str]:
    from pathlib import Path

    given = Path(path).expanduser()
    main = given / "tokenizer.json" if given.is_dir() else given
    others = {name: main.parent / name for name in TEXT_FILES if (main.parent / name).is_file()}
    return {
        name: file.read_text("utf-8-sig")
        for name, file in {"tokenizer.json": main, **others}.items()
    }


class _Result:
    """Stands where the function returned a tensor."""


def _nesting(part: Any, numbers: Iterator[int]) -> Any:
    if isinstance(part, _Result):
        return next(numbers)
    if hasattr(part, "_asdict"):
        part = part._asdict()
    elif kind := _nest.kind_of(type(part)):
        part = kind.split(part)[0]
    if isinstance(part, dict):
        return {"fields": {str(key): _nesting(item, numbers) for key, item in part.items()}}
    if isinstance(part, list | tuple):
        return [_nesting(item, numbers) for item in part]
    part = part.item() if isinstance(part, np.generic) else part
    if part is None or isinstance(part, str | int | float):
        return {"value": part}
    raise _errors.DTypeError(f"a result cannot be a {type(part).__name__}")
