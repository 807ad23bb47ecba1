"""Requests a second to /v1/embeddings, from one caller and from many. Each has a short sentence."""

import argparse
import asyncio
import base64
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from huggingface_hub import hf_hub_download

import tensorwire as tw

SERVER = Path(__file__).parents[1] / "dist" / "cli" / "main.js"
MODEL = "Xenova/all-MiniLM-L6-v2"
WORDS = "the a cat dog river city runs sleeps under over green quiet old music people today with"


def sentences(count: int, longest: int) -> list[str]:
    chance = random.Random(0)
    lengths = (chance.randint(3, longest) for _ in range(count))
    return [" ".join(chance.choices(WORDS.split(), k=length)) + "." for length in lengths]


def request_for(text: str) -> bytes:
    body = json.dumps({"model": "model", "input": text, "encoding_format": "base64"})
    head = f"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


async def load(
    url: str, requests: list[bytes], callers: int, seconds: float
) -> tuple[float, dict[int, bytes]]:
    """The rate, and the last reply to each request. Callers are light, as they share the cores."""
    address, replies, sent = urlsplit(url), {}, 0
    start = time.perf_counter()

    async def caller() -> None:
        nonlocal sent
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        while time.perf_counter() - start < seconds or sent < len(requests):
            at, sent = sent % len(requests), sent + 1
            writer.write(requests[at])
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length:")[2].split()[0])
            replies[at] = await reader.readexactly(length)
            assert head.startswith(b"HTTP/1.1 200"), replies[at]
        writer.close()

    await asyncio.gather(*(caller() for _ in range(callers)))
    return sent / (time.perf_counter() - start), replies


def vector_in(reply: bytes) -> np.ndarray:
    return np.frombuffer(base64.b64decode(json.loads(reply)["data"][0]["embedding"]), "float32")


def compare(url: str, options: argparse.Namespace) -> None:
    requests = [request_for(text) for text in sentences(256, options.words)]
    rounds, difference = [], 0.0
    # The first round compiles the kernels.
    for _ in range(1 + options.rounds):
        one, alone = asyncio.run(load(url, requests, 1, options.seconds))
        many, together = asyncio.run(load(url, requests, options.callers, options.seconds))
        rounds.append((one, many, many / one))
        gaps = (np.abs(vector_in(alone[at]) - vector_in(together[at])).max() for at in alone)
        difference = max(difference, *gaps)
    one, many, ratio = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"1 caller: {one:.0f} requests a second")
    print(f"{options.callers} callers: {many:.0f} requests a second")
    print(f"ratio: {ratio:.2f}, the median of", *(f"{each[2]:.2f}" for each in rounds[1:]))
    print(f"greatest difference between their answers: {difference:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=32)
    parser.add_argument("--words", type=int, default=12, help="the most in a sentence")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    model, tokenizer = (hf_hub_download(MODEL, f) for f in ("onnx/model.onnx", "tokenizer.json"))
    flags = ["--port", "0", "--log-level", "error", "--exit-with-stdin"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as root,
        subprocess.Popen(
            [SERVER, "serve", *flags, "--storage", root], stdin=pipe, stdout=pipe, text=True
        ) as server,
    ):
        assert server.stdout
        url = server.stdout.readline().split()[-1]
        with tw.connect(url):
            tw.publish("model", tw.onnx.load(model), tokenizer=tokenizer)
        compare(url, options)


if __name__ == "__main__":
    main()
