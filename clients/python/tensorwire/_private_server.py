"""A server of this process's own, for when no URL is given."""

import functools
import os
import secrets
import shutil
import subprocess
from pathlib import Path

from ._errors import UnavailableError

# The server ends when its input closes, so the pipe must stay open as long as we run.
_processes: list[subprocess.Popen[str]] = []


@functools.cache
def private_server() -> tuple[str, str]:
    """Starts the server on first use. Gives its URL and token."""
    command = shutil.which("tensorwire")
    if command is None:
        raise UnavailableError(
            "there is no server to connect to: set TENSORWIRE_URL, pass a URL to tw.connect, "
            "or put the `tensorwire` command on PATH so that one can be started"
        )
    token = secrets.token_urlsafe()
    defaults = {"TENSORWIRE_LOG_LEVEL": "warn", "TENSORWIRE_STORAGE": Path.cwd().as_uri()}
    process = subprocess.Popen(
        [command, "serve", "--host", "127.0.0.1", "--port", "0", "--exit-with-stdin"],
        env={**defaults, **os.environ, "TENSORWIRE_TOKEN": token},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # Ctrl-C in the terminal is meant for the program, which may well carry on.
        start_new_session=True,
    )
    announcement = process.stdout.readline() if process.stdout else ""
    if not announcement:
        process.communicate()
        raise UnavailableError(
            "the private server did not start; run `tensorwire doctor` to see why"
        )
    _processes.append(process)
    return announcement.split()[-1], token
