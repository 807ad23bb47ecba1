"""A slice is a value, so NumPy's writes through a view are refused where they would be lost."""

import operator
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

import tensorwire as tw

START = np.arange(6, dtype="float32").reshape(3, 2)

LOST = [
    "x[0][1] = 5",
    "x[0][1:] += 5",
    "x.T[0] = 1",
    "x.reshape(-1)[:2] = 7",
    "x[:, 0].fill(9)",
    "x[::-1, 0].sort()",
    "for row in x:\n row *= 2",
    "for row in x:\n row[0] = 9",
    "for row in x:\n row[1:] += row[0]",
    "for row in x:\n row.fill(9)",
    "for at in range(3):\n part = x[at]\n part = part[:1]\n part += 1",
]

# Each leaves `y` as NumPy does.
KEPT = [
    "x[0] += 1\nx[1:, 0] *= 2\ny = x",
    "y = x[0]\ny += 1\ny[0] = 7",
    "y = list(x)\nfor row in y:\n row *= 2\ny[0][1] = 5\ny[1].fill(3)\ny[2].__setitem__(0, 8)",
    "y = []\nfor row in x:\n row += 1\n if float(row[0]) > 2:\n  y.append(row)",
    "y = []\nfor row in x:\n y.append(row)\n row += 1",
    "y = []\nfor at in range(3):\n if at:\n  y.append(h * 1)\n else:\n  h = x[0]\n h += 1",
    "def bump(t):\n t += 1\n t[0] = 0\ny = x[0]\nbump(y)",
    "box = Box(t=x[0])\nbox.t[0] = 4\nbox.t += 1\ny = box.t",
    "y = operator.iadd(x[0], 1)",
    "a = x[0]\nb = x[1]\n(a if len(x) else b)[0] = 9\ny = a",
    "def last():\n return row * 1\ny = []\nfor row in x:\n row += 1\n y.append(last())",
    "try:\n for row in x:\n  row += 1\n  1 / 0\nexcept ZeroDivisionError:\n y = row",
    "for _ in range(2):\n unused = x * 2\n unused += 1\ny = x",
    "def f(x):\n at = x[0, 1]\n y = x * at\n at += 1\n return y\ny = f(x)",
    "def f(x):\n rows = x[[0, 2]]\n y = rows * 2\n rows += 1\n return y\ny = f(x)",
]


def run(source, x, scope):
    if scope == "function":
        source = f"def f():\n{textwrap.indent(source, ' ')}\n return y\ny = f()"
    names = {"x": x, "y": None, "operator": operator, "Box": SimpleNamespace}
    exec(source, names)
    return names["y"]


SCOPES = pytest.mark.parametrize("scope", ["script", "function"])


@SCOPES
@pytest.mark.parametrize("source", LOST)
def test_a_write_that_numpy_gives_to_the_parent_is_refused(source, scope):
    run(source, array := START.copy(), scope)
    assert (array != START).any()
    with pytest.raises(tw.FailedPreconditionError, match=r"would be lost.*x\[i\] \+= 1"):
        run(source, tw.asarray(START), scope)


@SCOPES
@pytest.mark.parametrize("source", KEPT)
def test_a_write_that_may_be_read_is_made(source, scope):
    np.testing.assert_array_equal(
        run(source, tw.asarray(START), scope), run(source, START.copy(), scope)
    )


@pytest.mark.parametrize("mode", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_a_function_that_returns_only_the_parent_is_refused(mode):
    def bump(x):
        row = x[0]
        row += 1
        return x

    with pytest.raises(tw.FailedPreconditionError, match="would be lost"):
        mode(bump)(tw.asarray(START))


def test_a_write_to_a_named_slice_leaves_its_parent_alone():
    x = tw.asarray(START)
    row = x[0]
    row += 1
    np.testing.assert_array_equal(x, START)
