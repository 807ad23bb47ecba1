"""Downloads 90M, so `.ci/run` names it and `npm test` does not collect it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, running_server

import tensorwire as tw


def run(folder, killed_at=None):
    """The lines that the example prints. A kill takes the server too."""
    with running_server("--storage", folder) as server:
        env = {**os.environ, "TENSORWIRE_URL": server.url}
        command, lines = [sys.executable, ROOT / "examples" / "lora.py"], []
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as example:
            for line in example.stdout:
                lines.append(line)
                if line.startswith(f"step {killed_at}/"):
                    example.kill()
                    server.kill()
                    return lines, None
        assert example.returncode == 0
        with tw.connect(server.url):
            return lines, {name: x.numpy().tobytes() for name, x in tw.io.load("lora-run").items()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("storage"))


def test_the_losses_follow_pytorch(whole):
    *losses, accuracy = (float(line.split()[-1]) for line in whole[0])
    expected = json.loads(Path(__file__).with_name("lora.json").read_text())
    np.testing.assert_allclose(losses, expected, rtol=1e-3, atol=1e-6)
    assert accuracy >= 0.9


def test_a_killed_run_resumes_to_the_same_bits(whole, tmp_path):
    run(tmp_path, killed_at=23)
    lines, state = run(tmp_path)
    assert (lines, state) == (whole[0][20:], whole[1])
