"""Schemathesis on the OpenAPI document, and many sessions at once."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

import tensorwire as tw

ROOT = Path(__file__).parents[3]


CHECKS = ["not_a_server_error", "content_type_conformance", "response_schema_conformance"]

# Made-up names would hardly ever get past the lookup.
KNOWN_NAMES = """
[[operations]]
include-operation-id = ["runOp", "inferOp", "describeFunction", "callFunction"]
parameters = {{ name = "sum" }}

[[operations]]
include-path-regex = "^/v1/sessions/.*/"
parameters = {{ session = "{session}" }}
"""


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_or_broken_contract(start_server, tmp_path):
    url = start_server("--memory-limit", "64M", "--storage", tmp_path / "storage").url
    with tw.connect(url):
        tw.publish("sum", lambda x: tw.sum(x), tw.TensorSpec(None))
    with urlopen(f"{url}/v1/sessions", b'{"protocols": [1]}') as opened:
        (tmp_path / "schemathesis.toml").write_text(KNOWN_NAMES.format(**json.load(opened)))
    checks = ",".join(CHECKS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", ROOT / "api" / "openapi.json"]
    options = [
        "--url",
        url,
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "25",
        "--request-timeout",
        "30",
    ]
    env = {
        **os.environ,
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py")),
    }
    done = subprocess.run(
        [*command, *options], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:]


@pytest.mark.slow
def test_a_short_soak():
    done = subprocess.run(
        [sys.executable, ROOT / "bench" / "soak.py", "--seconds", "12"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
