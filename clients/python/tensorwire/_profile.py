"""`tw.profile`: which kernels ran, and how long each took."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any

from . import _errors
from ._connect import default_session
from ._session import Session

_COLUMNS = ("ms", "%", "calls", "GFLOPS", "GB/s", "device", "kernel", "ops")
_NUMBER_COLUMNS = 5


@dataclass(frozen=True)
class Kernel:
    """One kernel's runs. `operations` and `bytes` are for each run; `seconds` is for all."""

    name: str
    ops: tuple[str, ...]
    device: str
    calls: int
    seconds: float
    operations: int
    bytes: int

    @property
    def gflops(self) -> float:
        return self._rate(self.operations)

    @property
    def gb_per_second(self) -> float:
        return self._rate(self.bytes)

    def _rate(self, each: int) -> float:
        return each * self.calls / self.seconds / 1e9 if self.seconds else 0.0


class Profile:
    """What `tw.profile` returns. Printing it gives a table of kernels, the slowest first."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._report: dict[str, Any] | None = None

    def __enter__(self) -> Profile:
        self._session.channel.ask("profile")
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if kind is None:
            self._report = self._session.channel.ask("end_profile")
        else:
            self._session.channel.queue.append(("end_profile",))

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels that ran, the slowest in total first."""
        return sorted(self._kernels(), key=lambda kernel: -kernel.seconds)

    @property
    def seconds(self) -> float:
        """The whole time, which includes the client, the wire and compiling."""
        return float(self._ended()["seconds"])

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline in the Trace Event format, which Perfetto opens."""
        kernels = self._kernels()
        tracks = {name: at + 1 for at, name in enumerate(sorted({k.device for k in kernels}))}
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}
            for name, track in tracks.items()
        ]
        for at, start, seconds in self._ended()["events"]:
            kernel = kernels[at]
            facts = {"ops": kernel.ops, "operations": kernel.operations, "bytes": kernel.bytes}
            span = {"ph": "X", "ts": start * 1e6, "dur": seconds * 1e6, "args": facts}
            events.append({"name": kernel.name, "pid": 1, "tid": tracks[kernel.device], **span})
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")

    def __repr__(self) -> str:
        if self._report is None:
            return "<tensorwire profile, not ended>"
        rows = [_COLUMNS, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(
                cell.rjust(width) if at < _NUMBER_COLUMNS else cell.ljust(width)
                for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )
        return "\n".join([*lines, self._total()])

    def _repr_html_(self) -> str | None:
        from html import escape

        if self._report is None:
            return None
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", _COLUMNS), *(("td", row) for row in self._rows())]
        )
        return f"<table><caption>{self._total()}</caption>{rows}</table>"

    def _rows(self) -> list[tuple[str, ...]]:
        kernels = self.kernels
        total = sum(kernel.seconds for kernel in kernels) or 1
        return [
            (
                f"{kernel.seconds * 1e3:.3f}",
                f"{100 * kernel.seconds / total:.1f}",
                str(kernel.calls),
                f"{kernel.gflops:.1f}",
                f"{kernel.gb_per_second:.1f}",
                kernel.device.rpartition("device:")[2],
                kernel.name,
                " ".join(kernel.ops),
            )
            for kernel in kernels
        ]

    def _total(self) -> str:
        busy = sum(kernel.seconds for kernel in self._kernels())
        dropped = self._ended()["dropped"]
        cut = f"; the trace lacks the last {dropped} runs" if dropped else ""
        return f"{busy * 1e3:.3f} ms in kernels, of {self.seconds * 1e3:.3f} ms{cut}"

    def _kernels(self) -> list[Kernel]:
        return [
            Kernel(
                k["name"],
                tuple(k["ops"]),
                k["device"],
                k["calls"],
                k["seconds"],
                int(k["operations"]),
                int(k["bytes"]),
            )
            for k in self._ended()["kernels"]
        ]

    def _ended(self) -> dict[str, Any]:
        if self._report is None:
            raise _errors.FailedPreconditionError(
                "a profile has results only after its `with` block has ended without an error"
            )
        return self._report


def profile() -> Profile:
    """Times the kernels that the default session runs inside a `with` block.

    It waits for fused kernels to be compiled, so that it shows what a long run would do. Ops whose
    results are dropped unread are never computed, and so do not appear.
    """
    return Profile(default_session())
