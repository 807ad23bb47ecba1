"""Random programs give the same values, gradients and side effects eagerly and traced."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from random_programs import doubled_slope, program

import tensorwire as tw


def history(source, traced):
    """All that can be seen of three calls, between which everything that they read changes."""
    draws = np.random.default_rng(0)

    def draw():
        return tw.asarray(draws.uniform(-1, 1, 3))

    tw.random.seed(0)
    v, w, closed, outer = tw.Variable(draw()), tw.Variable(draw()), draw(), {}
    settings = SimpleNamespace(weight=draw())
    scope = {"tw": tw, "np": np, "traced": traced, "doubled_slope": doubled_slope}
    scope |= {"v": v, "w": w, "closed": closed, "outer": outer, "__name__": "program"}
    exec(source, scope)
    main, seen = traced(scope["main"]), []
    for y, gain, bias in [(0.1000000001, 2, 0.5), (0.1, 2, 0.5), (-0.3, -1, 0.25)]:
        settings.gain, outer["bias"] = gain, bias
        if gain < 0:
            closed *= 0.5
        sources = [draw(), draw(), draw(), settings.weight, closed, v, w]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            a, b, k = (1 * x for x in sources[:3])
            d = {"k": k}
            value = main(a, b, y, settings, d, scale=gain + 1)
        gradients = tape.gradient(value, sources, unconnected="zero")
        seen += [x.numpy() for x in (value, a, b, *d.values(), v, w, *gradients)]
    return seen


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", 16))))
def test_a_random_program(seed):
    source = program(seed)
    print(source)
    eager, traced = history(source, lambda f: f), history(source, tw.function)
    for expected, got in zip(eager, traced, strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)
