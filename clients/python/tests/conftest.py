import contextlib
import os
import subprocess
from pathlib import Path

import pytest

import tensorwire as tw

ROOT = Path(__file__).parents[3]
SERVER = ROOT / "dist" / "cli" / "main.js"

# For tests that count plans or kernels: a pause on a busy machine must not cut a step in two.
WHOLE_STEPS = ("--queue-delay", "60000")


@contextlib.contextmanager
def running_server(*flags):
    env = {name: value for name, value in os.environ.items() if not name.startswith("TENSORWIRE_")}
    command = [SERVER, "serve", "--port", "0", "--log-level", "error", "--exit-with-stdin", *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        process.url = process.stdout.readline().split()[-1]
        yield process


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """Keeps published functions out of the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def server(data_folder):
    with running_server() as process:
        yield process


@pytest.fixture(scope="session")
def unfused_server(data_folder):
    """For tables of cases. Fusion changes no bit, and compiling would take most of their time."""
    flags = ("--max-compiles", "1", "--threads", "1")
    with running_server(*(() if "TENSORWIRE_TEST_FUSED" in os.environ else flags)) as process:
        yield process


@pytest.fixture
def start_server():
    with contextlib.ExitStack() as stack:
        yield lambda *flags: stack.enter_context(running_server(*flags))


@pytest.fixture(autouse=True)
def session(request, server):
    if request.node.get_closest_marker("unfused"):
        server = request.getfixturevalue("unfused_server")
    with tw.connect(server.url) as session:
        yield session
