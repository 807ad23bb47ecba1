"""Servers with and without tenants, and what the kernel says of their memory."""

import contextlib
import json
import re
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COMMAND = Path(__file__).parents[2] / "dist" / "cli" / "main.js"
TENANTS = "default", "ann", "bob"


def token_of(tenant: str) -> str:
    return f"{tenant}-0123456789"


@dataclass
class Server:
    url: str
    pid: int

    def tenant(self, name: str) -> dict[str, Any] | None:
        headers = {"Authorization": f"Bearer {token_of('default')}"}
        request = urllib.request.Request(f"{self.url}/v1/status", headers=headers)
        with urllib.request.urlopen(request) as reply:
            return next((x for x in json.load(reply)["tenants"] if x["name"] == name), None)

    def resident(self) -> int:
        """That of the front and all its workers, in bytes."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        sizes = []
        for pid in self.pid, *children:
            with contextlib.suppress(OSError):
                sizes += re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        return 1024 * sum(map(int, sizes))


@contextlib.contextmanager
def serving(*flags: str, tenants: bool = True) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        tokens = Path(folder, "tokens")
        tokens.write_text("".join(f"{name} {token_of(name)}\n" for name in TENANTS))
        command = [str(COMMAND), "serve", "--port", "0", "--log-level", "fatal", *flags]
        command += ["--exit-with-stdin", "--storage", f"{folder}/files"]
        command += ["--tokens-file", str(tokens)] if tenants else []
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            assert process.stdout
            yield Server(process.stdout.readline().split()[-1], process.pid)
