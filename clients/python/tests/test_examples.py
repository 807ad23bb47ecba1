"""Runs the examples, and the Python and `curl` in the docs."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The PyTorch package's own tests run its page.
PAGES = [page for page in MANUAL if "```python" in page.read_text() and page.name != "pytorch.md"]
REQUESTS = [
    pytest.param(*request, id=page.name)
    for page in MANUAL
    for request in re.findall(r"^(curl (?:.*\\\n)*.*)\n(?:# (.*))?", page.read_text(), re.MULTILINE)
    # `pretrained/check_onnx_examples.py` runs the one that needs a download.
    if '"minilm"' not in request[0]
]


def output_of(server, *arguments):
    env = {**os.environ, "TENSORWIRE_URL": server.url}
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=env, text=True)


@pytest.mark.parametrize("example", ["digits", "digits_cnn"])
@pytest.mark.slow
def test_digits(server, example):
    label, accuracy = output_of(server, f"examples/{example}.py").splitlines()[-1].split(": ")
    assert label == "test accuracy"
    assert float(accuracy) >= 0.96


@pytest.mark.slow
def test_the_character_model_beats_counting_pairs(server):
    last = output_of(server, "examples/char_transformer.py", "--steps", "300").splitlines()[-1]
    model, pairs = map(float, re.findall(r"\d+\.\d+", last))
    assert model < pairs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_print_what_they_say(server, start_server, page):
    """A comment after `print(...)` is the line that it prints."""
    code = "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    if "tw.io." in code:
        server = start_server("--storage", "mem://files")
    assert output_of(server, "-c", code).splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(("command", "reply"), REQUESTS)
def test_curl_gets_what_the_docs_say(server, command, reply):
    """A comment under the command is its reply."""
    assert "localhost:7420" in command
    command = command.replace("localhost:7420", server.url.removeprefix("http://"))
    assert subprocess.check_output(command, shell=True, text=True).strip() == reply


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.slow
def test_float32_maths_is_within_4_ulp(server):
    lines = output_of(server, "bench/accuracy.py", "--stride", "16411").splitlines()
    errors = {name: float(error) for name, error in (line.split(": ") for line in lines)}
    assert "sin" in errors
    assert {name: error for name, error in errors.items() if error > 4} == {}
