"""A traced function's graph, as a picture."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from . import _errors
from ._handle import Remote


class GraphPicture:
    """What `Function.graph` gives. A notebook draws it."""

    def __init__(self, function: Remote, names: Sequence[str]) -> None:
        self._function, self._names = function, names

    @property
    def dot(self) -> str:
        """The graph in Graphviz's language."""
        return self._draw("dot")

    @property
    def svg(self) -> str:
        return self._draw("svg")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.svg` or a `.dot` file."""
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in ("svg", "dot"):
            raise _errors.InvalidArgumentError(f"the file must end in .svg or .dot, got {path}")
        Path(path).write_text(self._draw(kind), encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<tensorwire graph; see .svg, .dot and .save(path)>"

    def _draw(self, kind: str) -> str:
        function = self._function
        return str(function.session.channel.ask("draw", function.id, kind, self._names))
