"""A pytest plugin that makes tensorwire the one backend of SciPy's array API tests."""

import signal

import pytest

import tensorwire as tw

MOST_SECONDS = 30


@pytest.fixture(scope="session", autouse=True)
def session():
    # SciPy's tests assume NumPy's default, and set it in PyTorch and JAX too.
    with tw.connect(default_float=tw.float64):
        yield


@pytest.fixture(autouse=True)
def devices_in_a_list(monkeypatch):
    """SciPy's `devices` fixture adds a list to them, and ours are a tuple."""
    monkeypatch.setattr(type(tw.__array_namespace_info__()), "devices", lambda _: [*tw.devices()])


@pytest.fixture(autouse=True)
def time_limit():
    """A few tests loop over millions of elements, at a round trip each."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"took over {MOST_SECONDS} s"))
    signal.alarm(MOST_SECONDS)
    yield
    signal.alarm(0)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    from scipy.conftest import xp_known_backends

    if "xp" in metafunc.fixturenames:
        # Tests that are marked as for NumPy alone then skip us.
        xp_known_backends.add(tw.__name__)
        backend = pytest.param(tw, id=tw.__name__, marks=pytest.mark.array_api_backends)
        metafunc.definition.add_marker(pytest.mark.parametrize("xp", [backend], indirect=True))
