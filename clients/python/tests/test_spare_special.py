"""The GPU check's stand-in for `scipy.special`, against the real one."""

import re
import runpy

import numpy as np
import pytest
from conftest import ROOT
from scipy import special

SPARE = runpy.run_path(str(ROOT / "gpu-check" / "special.py"))
USERS = [*ROOT.glob("clients/python/tests/op_rows/*.py"), ROOT / "bench" / "accuracy.py"]
USED = {name for path in USERS for name in re.findall(r"\bspecial\.(\w+)", path.read_text())}

ROWS = np.array(
    [
        [-30.0, -1.5, -1e-20, 0.0, 0.7, 6.0],
        [-np.inf, 1e4, 1e4, -1e4, 2.0, 9999.0],
        [-np.inf] * 6,
        [np.nan, np.inf, 0.0, 1.0, 2.0, 3.0],
    ]
)


@pytest.mark.parametrize("name", sorted(USED))
@np.errstate(all="ignore")
def test_each_function_that_the_suite_uses(name):
    folds = "softmax" in name or name == "logsumexp"
    arguments = (1.0, ROWS) if name == "huber" else (ROWS, -1) if folds else (ROWS,)
    expected = getattr(special, name)(*arguments)
    np.testing.assert_allclose(SPARE[name](*arguments), expected, rtol=1e-12)
