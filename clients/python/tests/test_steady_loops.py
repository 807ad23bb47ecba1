"""What a loop costs once it is under way: round trips on a slow link, and compiled kernels."""

import contextlib
import re
import socket
import threading
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from conftest import WHOLE_STEPS

import tensorwire as tw

DELAY = 0.04


class SlowLink:
    """A proxy that delays each request, and counts them without the client's help."""

    def __init__(self, url):
        self.round_trips = 0
        self.server = (urlsplit(url).hostname, urlsplit(url).port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.create_connection(self.server)
                for pipe in [(near, far, self.count), (far, near, len)]:
                    threading.Thread(target=self.pump, args=pipe, daemon=True).start()

    def pump(self, source, sink, on_data):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                on_data(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def count(self, data):
        # Another thread renews the lease, by the clock, and no step waits for it.
        if (line := re.match(rb"[A-Z]+ (/\S*) HTTP/", data)) and not line[1].endswith(b"/lease"):
            self.round_trips += 1
            time.sleep(DELAY)

    def trips_of(self, step):
        before = self.round_trips
        step()
        return self.round_trips - before


@pytest.fixture
def link(server):
    link = SlowLink(server.url)
    with link.listener:
        yield link


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def classifier_loss(weights, x, labels):
    hidden = tw.nn.gelu(tw.nn.layer_norm(x @ weights[0] + weights[1]))
    return tw.mean(tw.nn.sparse_softmax_cross_entropy(hidden @ weights[2], labels))


def test_an_eager_training_step_takes_two_round_trips(link):
    with tw.connect(link.url):
        weights = [tw.Variable(normal(*shape)) for shape in [(20, 16), (16,), (16, 4)]]
        optimizer = tw.optim.Adam(weights, 0.01)

        def step():
            with tw.GradientTape() as tape:
                loss = classifier_loss(weights, normal(8, 20), np.arange(8) % 4)
            optimizer.step(tape.gradient(loss, weights))
            float(loss)

        step()
        assert [link.trips_of(step) for _ in range(5)] == [2] * 5


def decoder(xp, softmax):
    """Greedy decoding through one attention layer. Each step meets shapes that none has before."""
    table, mixers = xp.asarray(normal(30, 8)), xp.asarray(normal(3, 8, 8))
    keys = values = xp.asarray(normal(1, 8))
    token = 0
    while True:
        x = table[token : token + 1]
        keys = xp.concat([keys, x @ mixers[0]])
        values = xp.concat([values, x @ mixers[1]])
        mixed = softmax((x @ mixers[2]) @ keys.T / 8) @ values
        token = int(xp.argmax((x + mixed)[-1] @ table.mT))
        yield token


def test_a_deferred_decode_step_takes_one_round_trip(link):
    expected = decoder(np, lambda x: np.exp(x) / np.exp(x).sum())
    with tw.connect(link.url, check="deferred"):
        tokens, got = decoder(tw, tw.nn.softmax), []
        trips = [link.trips_of(lambda: got.append(next(tokens))) for _ in range(10)]
    assert trips[1:] == [1] * 9
    assert got == [next(expected) for _ in got]


@pytest.mark.parametrize("size", [None, "each"], ids=["one trace", "a trace a size"])
@pytest.mark.slow
def test_new_batch_sizes_compile_few_kernels(start_server, tmp_path_factory, size):
    cache = tmp_path_factory.mktemp("kernels")
    with tw.connect(start_server("--cache-dir", cache, *WHOLE_STEPS).url) as session:
        weights = [tw.asarray(normal(*shape)) for shape in [(100, 256), (256,), (256, 10)]]
        specs = None if size else [tw.TensorSpec([None, 100]), tw.TensorSpec([None], tw.int64)]
        step = tw.function(lambda x, y: tw.value_and_grad(classifier_loss)(weights, x, y), specs)

        def run(batch):
            # A profile waits for fused kernels, which would otherwise escape the count.
            with tw.profile():
                loss, gradients = step(normal(batch, 100), np.arange(batch) % 10)
                assert np.isfinite(float(loss)) and len(gradients) == 3
            return session.stats().kernels_compiled

        # The second call packs a weight, which takes two kernels whatever sizes follow.
        _, first = run(32), run(32)
        assert first > 0
        assert [run(batch) for batch in range(2, 202)][-1] - first <= 10


def test_basic_indexing_needs_no_shape(server):
    array, random = normal(3, 4, 5), np.random.default_rng(0)
    parts = [0, -1, 2, None, slice(None), slice(1, None), slice(None, None, -2), ...]
    session = tw.connect(server.url, check="deferred")
    for size in range(1, 300):
        key = tuple(parts[at] for at in random.integers(0, len(parts), random.integers(1, 6)))
        pending = tw.reshape(tw.broadcast_to(array, (size, 3, 4, 5))[0], array.shape)
        before = session.channel.transport.round_trips
        try:
            expected = array[key]
        except IndexError:
            with pytest.raises(tw.Error):
                np.asarray(pending[key])
        else:
            np.testing.assert_array_equal(np.asarray(pending[key]), expected, strict=True)
            assert session.channel.transport.round_trips == before + 1
    session.close()
