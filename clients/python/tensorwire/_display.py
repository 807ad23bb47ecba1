"""How a tensor shows itself. The server picks the values, so a large one stays where it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _errors, _transfer
from ._handle import Handle
from ._session import LeakedSpec, PendingSpec, Spec


def _text_of(summary: dict[str, Any], prefix: str) -> str:
    if "components" in summary:
        shown = [_text_of(part, prefix + " ") for part in summary["components"]]
        shown += [f"{summary['hidden']} more"] if summary["hidden"] else []
        joint = ",\n " + " " * len(prefix) if any("\n" in text for text in shown) else ", "
        return "{" + joint.join(shown) + "}"
    if "values" not in summary:
        return str(summary.get("text", ""))
    values, edge = _transfer.from_fields(summary["values"]), summary.get("edge")
    cut: dict[str, Any] = {"threshold": 0, "edgeitems": edge} if edge else {}
    return np.array2string(values, separator=", ", prefix=prefix, **cut)


class Glance:
    """What can be said of a tensor now. It shows errors, and leaves them for a read to raise."""

    def __init__(self, tensor: Handle, statistics: bool) -> None:
        self.name = type(tensor).__name__
        self.spec: Spec | None = None
        self.summary: dict[str, Any] = {}
        try:
            self._look(tensor, statistics)
        except _errors.Error as error:
            self.summary = {"failure": str(error)}

    def _look(self, tensor: Handle, statistics: bool) -> None:
        spec = tensor._spec
        session = spec.session
        if isinstance(spec, PendingSpec):
            while spec.outcome is None:
                session.channel.flush()
            if isinstance(spec.outcome, _errors.Error):
                self.summary = {"failure": str(spec.outcome)}
                return
        self.spec = spec.wait()
        if not (session.traces or session.channel.closed or isinstance(spec, LeakedSpec)):
            self.summary = session.channel.ask("summarize", tensor._id, {"statistics": statistics})

    def line(self) -> str:
        """The `repr`."""
        parts = [_text_of(self.summary, self.name + "(")]
        if self.spec:
            parts.append(f"shape={self.spec.shape}, dtype={self.spec.dtype}")
        if "failure" in self.summary:
            parts.append(f"error={self.summary['failure']!r}")
        return f"{self.name}({', '.join(filter(None, parts))})"

    def mime_bundle(self) -> dict[str, str]:
        from html import escape

        spec = self.spec
        facts = f" {spec.dtype} {spec.shape}" if spec else ""
        facts += f" on {spec.device}" if spec and spec.device else ""
        body = self.summary.get("failure") or "\n".join(
            filter(None, [_text_of(self.summary, ""), self._statistics()])
        )
        return {
            "text/plain": f"{self.name}{facts}\n{body}".rstrip(),
            "text/html": f"<div><b>{escape(self.name)}</b>{escape(facts)}"
            f"<pre>{escape(body)}</pre></div>",
        }

    def _statistics(self) -> str:
        if self.spec is None or "nans" not in self.summary or self.spec.shape == ():
            return ""
        parts = []
        if "range" in self.summary:
            least, greatest = _transfer.from_fields(self.summary["range"])
            parts = [f"min {least!s}", f"max {greatest!s}", f"mean {self.summary['mean']:.6g}"]
        if self.spec.dtype.host.kind in "fc":
            parts.append(f"NaNs {int(self.summary['nans'])}")
        return ", ".join(parts)
