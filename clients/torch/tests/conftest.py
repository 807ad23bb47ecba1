import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import torch

import tensorwire as tw
import tensorwire_torch  # noqa: F401

ROOT = Path(__file__).parents[3]


@contextlib.contextmanager
def running_server(data_folder, *flags):
    env = {name: value for name, value in os.environ.items() if not name.startswith("TENSORWIRE_")}
    command = [ROOT / "dist/cli/main.js", "serve", "--port", "0", "--log-level", "error"]
    with subprocess.Popen(
        [*command, "--exit-with-stdin", *flags],
        env=env | {"XDG_DATA_HOME": str(data_folder)},
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        process.url = process.stdout.readline().split()[-1]
        yield process


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("data"), "--cpu-devices", "2") as process:
        yield process


@pytest.fixture(autouse=True)
def session(server):
    torch.manual_seed(0)
    with contextlib.closing(tw.connect(server.url)) as session:
        yield session
