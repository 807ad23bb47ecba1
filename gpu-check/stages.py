"""Runs a command for a bounded time, with its output in a log. A failure is only a result."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from host import ROOT

# After an interrupt, Python says where it was.
GRACE_SECONDS = 2


class Stage(NamedTuple):
    name: str
    command: list[str]
    environment: dict[str, str]
    log: str


class Result(NamedTuple):
    name: str
    status: str
    seconds: float
    output: str


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _status_of(process: subprocess.Popen[bytes], seconds: float) -> str:
    try:
        return "failed" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        _signal_group(process, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        return "timed out"
    finally:
        _signal_group(process, signal.SIGKILL)


class Runner:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.logs: set[str] = set()
        self.running: list[subprocess.Popen[bytes]] = []
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, stage: Stage, seconds: float) -> Result:
        if seconds < 1:
            return Result(stage.name, "had no time", 0, "")
        print(f"Running {stage.name}, for up to {seconds:.0f} s", flush=True)
        path, began = self.folder / stage.log, time.monotonic()
        with path.open("ab" if stage.log in self.logs else "wb", buffering=0) as log:
            self.logs.add(stage.log)
            log.write(f"$ {shlex.join(stage.command)}\n".encode())
            start = log.tell()
            process = subprocess.Popen(
                stage.command,
                cwd=ROOT,
                env=stage.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # A group of its own, so that its servers end with it.
                start_new_session=True,
            )
            self.running.append(process)
            status = _status_of(process, seconds)
            self.running.remove(process)
        output = path.read_bytes()[start:].decode(errors="replace")
        return Result(stage.name, status, time.monotonic() - began, output)

    def stop(self) -> None:
        """Ctrl-C does not reach the stages' groups by itself."""
        for process in list(self.running):
            _signal_group(process, signal.SIGKILL)
