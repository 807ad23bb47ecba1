"""Downloads 350M, so `.ci/run` names it and `npm test` does not collect it."""

import json
import runpy
from pathlib import Path

HERE = Path(__file__).parent


def test_greedy_tokens_are_those_of_transformers():
    expected = json.loads((HERE / "expected.json").read_text())
    model = runpy.run_path(str(HERE.parents[3] / "examples" / "gpt2.py"))["GPT2"](expected["model"])
    for case in expected["cases"]:
        assert model.generate(case["prompt"], len(case["greedy"])) == case["greedy"]
    assert model.predict.trace_count == 1
