"""The line that follows a long upload or download."""

import io
import re
import time

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import _http, _progress

ARRAY = np.arange(3 << 20, dtype=np.int32)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def shown_on(stream, monkeypatch):
    monkeypatch.setattr("sys.stderr", stream)
    np.testing.assert_array_equal(tw.asarray(ARRAY).numpy(), ARRAY)
    return stream.getvalue()


@pytest.mark.parametrize("screen", [Terminal, Notebook])
def test_a_slow_transfer_shows_each_step_and_then_clears_its_line(screen, monkeypatch):
    stream, pieces = screen(), _http.Connection._pieces

    def slowly(connection, whole):
        for piece in pieces(connection, whole):
            drawn, deadline = stream.getvalue().count("\r"), time.monotonic() + 10
            while stream.getvalue().count("\r") < drawn + 2 and time.monotonic() < deadline:
                time.sleep(0.001)
            yield piece

    monkeypatch.setattr(_http.Connection, "_pieces", slowly)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0.001)
    monkeypatch.setattr(_progress, "REDRAW_SECONDS", 0.001)
    text = shown_on(stream, monkeypatch)
    assert set(re.findall(r"\r(\w+) \[[#-]+\] +(\d+)% of 12M", text)) == {
        (verb, share) for verb in ("uploading", "downloading") for share in ("0", "33", "66")
    }
    assert re.search(r"12M\r +\r$", text)


@pytest.mark.parametrize("screen, quiet_for", [(Terminal, 60), (io.StringIO, 0)])
def test_nothing_shows_if_it_is_short_or_nobody_looks(screen, quiet_for, monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", quiet_for)
    assert shown_on(screen(), monkeypatch) == ""
