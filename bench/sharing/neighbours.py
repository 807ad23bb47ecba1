"""What a careless tenant does, for ever. Each runs in a process of its own: `URL NAME [COUNT]`."""

import contextlib
import http.client
import itertools
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from servers import Server, token_of

import tensorwire as tw

TOKEN = token_of("bob")


def multiplies(url: str, sessions: int) -> None:
    def loop() -> None:
        with tw.connect(url, TOKEN) as session:
            x = tw.random.uniform((3072, 3072))
            while True:
                product = x @ x
                session.sync()
                del product

    for _ in range(sessions - 1):
        threading.Thread(target=loop, daemon=True).start()
    loop()


def chain_of(count: int) -> Callable[[tw.Tensor], tw.Tensor]:
    """No two are alike, so no cache has their plans or kernels."""
    steps = random.choices([tw.sin, tw.cos, tw.tanh, tw.abs, tw.negative, tw.square], k=count)

    def chain(x: tw.Tensor) -> tw.Tensor:
        for step in steps:
            x = step(x)
        return x

    return chain


def plans(url: str, ops: int) -> None:
    with tw.connect(url, TOKEN):
        # Few kinds of kernel, so that the time goes on planning.
        for extra in itertools.count(random.randrange(1000)):

            def long(x: tw.Tensor, turns: int = ops // 2 + extra) -> tw.Tensor:
                for _ in range(turns):
                    x = tw.tanh(x @ x)
                return x

            tw.function(long)(tw.ones((4, 4))).numpy()


def compiles(url: str, kernels: int) -> None:
    with tw.connect(url, TOKEN):
        while True:
            chains = [chain_of(8) for _ in range(kernels)]
            inputs = [tw.ones(64 + at) for at in range(kernels)]
            # A profile waits for the fused kernels.
            with tw.profile():
                results = [chain(x) for chain, x in zip(chains, inputs, strict=True)]
                results[-1].numpy()


def posts(url: str, megabytes: int) -> None:
    number = b"0.123456789012,"
    body = b'{"inputs": [[' + number * (megabytes * 10**6 // len(number)) + b"1]]}"
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    while True:
        connection.request("POST", "/v1/ops/sum", body, {"Authorization": f"Bearer {TOKEN}"})
        assert b"outputs" in connection.getresponse().read()


@contextlib.contextmanager
def beside(server: Server, name: str, count: int) -> Iterator[None]:
    with subprocess.Popen([sys.executable, __file__, server.url, name, str(count)]) as process:
        try:
            time.sleep(3)
            yield
            assert process.poll() is None, f"the neighbour that {name} has failed"
        finally:
            process.kill()


if __name__ == "__main__":
    {each.__name__: each for each in (multiplies, plans, compiles, posts)}[sys.argv[2]](
        sys.argv[1], int(sys.argv[3])
    )
