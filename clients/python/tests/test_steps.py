"""Variables across queued steps, some of which fail."""

import numpy as np
import pytest

import tensorwire as tw

BOTH_WAYS = pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])


@BOTH_WAYS
def test_a_loop_that_never_reads_needs_memory_for_one_step(start_server, wrap):
    with tw.connect(start_server("--session-memory-limit", "16M").url):
        w = tw.Variable(tw.zeros((500, 500)))
        step = wrap(lambda: w.assign_add(1.0))
        for _ in range(400):
            step()
        assert float(w[0, 0]) == 400


@BOTH_WAYS
def test_good_steps_queued_behind_a_failed_one_still_count(session, wrap):
    w, table = tw.Variable(0.0), tw.asarray([1.0])
    step = wrap(lambda index: w.assign_add(tw.take(table, index)))
    for index in (0, 9, 0, 0, 0):
        step(tw.asarray(index))
    with pytest.raises(IndexError, match="index 9"):
        session.sync()
    assert float(w) == 4


def test_a_failed_eager_optimiser_step_changes_nothing(session):
    table, bias = tw.Variable([1.0, 2.0]), tw.Variable([1.0])
    optimizer = tw.optim.Adam([table, bias], 0.1)
    with tw.GradientTape() as tape:
        loss = tw.sum(tw.take(table, tw.asarray([7])) + bias)
    optimizer.step(tape.gradient(loss, [table, bias]))
    with pytest.raises(IndexError, match="left as they were"):
        session.sync()
    assert (bias.tolist(), int(optimizer.state_dict()["step"])) == ([1], 0)


def test_a_trace_with_a_failed_assignment_never_runs(server):
    session = tw.connect(server.url, check="deferred")
    w, u = tw.Variable(0.0), tw.Variable(np.zeros(2))

    @tw.function
    def step():
        w.assign_add(1.0)
        u.assign(tw.ones(5))

    for _ in range(2):
        step()
        with pytest.raises(ValueError, match=r"must have shape \[2\]"):
            session.sync()
    assert float(w) == 0
    session.close()
