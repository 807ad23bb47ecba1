"""`tw.profile`: which kernels ran, and how long each took. The server writes the report."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _errors
from ._connect import default_session
from ._session import Session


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
    gflops: float
    gb_per_second: float


class Profile:
    """What `tw.profile` returns. Printing it gives a table of kernels, the slowest first."""

    def __init__(self, session: Session) -> None:
        self._channel, self._name = session.channel, next(session.channel.ids)
        self._report: dict[str, Any] = {}

    def __enter__(self) -> Profile:
        try:
            self._channel.ask("profile", self._name)
        except BaseException:
            self._channel.queue += (("abandon_profile", self._name),)
            raise
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self._report = {} if failure else self._channel.ask("end_profile")
        finally:
            self._channel.queue += (("abandon_profile", self._name),)

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels that ran, the slowest in total first."""
        return [Kernel(**k | {"ops": tuple(k["ops"])}) for k in self._ended()["kernels"]]

    @property
    def seconds(self) -> float:
        """The whole time, which includes the client, the wire and compiling."""
        return float(self._ended()["seconds"])

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline in the Trace Event format, which Perfetto opens."""
        Path(path).write_text(self._ended()["trace"], encoding="utf-8")

    def __repr__(self) -> str:
        return str(self._report.get("text", "<tensorwire profile, not ended>"))

    def _repr_html_(self) -> str | None:
        return self._report.get("html")

    def _ended(self) -> dict[str, Any]:
        if not self._report:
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
