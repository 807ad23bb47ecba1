"""Runs the examples, and the Python in the docs."""

import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


def output_of(server, *arguments):
    env = {**os.environ, "TENSORWIRE_URL": server.url}
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=env, text=True)


@pytest.mark.parametrize("example", ["digits", "digits_cnn"])
def test_digits(server, example):
    label, accuracy = output_of(server, f"examples/{example}.py").splitlines()[-1].split(": ")
    assert label == "test accuracy"
    assert float(accuracy) >= 0.96


def test_the_character_model_beats_counting_pairs(server):
    last = output_of(server, "examples/char_transformer.py", "--steps", "300").splitlines()[-1]
    model, pairs = map(float, re.findall(r"\d+\.\d+", last))
    assert model < pairs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_print_what_they_say(server, page):
    """A comment after `print(...)` is the line that it prints."""
    code = "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert output_of(server, "-c", code).splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_float32_maths_is_within_4_ulp(server):
    lines = output_of(server, "bench/accuracy.py", "--stride", "16411").splitlines()
    errors = {name: float(error) for name, error in (line.split(": ") for line in lines)}
    assert "sin" in errors
    assert {name: error for name, error in errors.items() if error > 4} == {}
