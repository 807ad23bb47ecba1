"""What a training loop costs the client and the wire."""

import contextlib
import gc
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
import transformers as hf
from torch import nn

import tensorwire as tw


@contextlib.contextmanager
def distant(url, delay):
    """A proxy that holds each request back. It gives its URL, and a list with an entry for each."""
    host, port = url.removeprefix("http://").split(":")
    trips = []

    def relay(source, target, is_outward, answered):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 20):
                if is_outward and answered.is_set():
                    answered.clear()
                    # Another thread renews the lease, by the clock, and no step waits for it.
                    if not data.partition(b" HTTP/")[0].endswith(b"/lease"):
                        trips.append(time.sleep(delay))
                if not is_outward:
                    answered.set()
                target.sendall(data)

    def accept(listener):
        with contextlib.suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((host, port))
                answered = threading.Event()
                answered.set()
                for ends in (near, far, True), (far, near, False):
                    threading.Thread(target=relay, args=(*ends, answered), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", trips


@pytest.mark.parametrize("layers, compiled, most", [(12, False, 2), (1, True, 1)])
def test_a_steady_step_takes_few_round_trips(server, layers, compiled, most):
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    config = hf.BertConfig(vocab_size=99, num_hidden_layers=layers, **sizes)
    with distant(server.url, 0.04) as (url, trips), tw.connect(url):
        model = hf.BertForSequenceClassification(config).to("tw")
        forward = torch.compile(model, backend="tensorwire") if compiled else model
        optimizer, counts = torch.optim.AdamW(model.parameters()), []
        for _ in range(4):
            trips.clear()
            ids, labels = torch.randint(99, (4, 9)), torch.randint(2, (4,))
            loss = forward(ids.to("tw"), labels=labels.to("tw")).loss
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            assert loss.item() > 0
            counts.append(len(trips))
    assert 0 < max(counts[2:]) <= most


def resident(pid="self"):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


TRAINING_A_LARGE_MODEL = """
import gc, torch, tensorwire_torch
from test_wire import resident

def train(width):
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(8))).to("tw")
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        loss = model(torch.randn(2, width).to("tw")).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
    return resident(), torch.tw.memory_allocated()

small, _ = train(8)
large, remote = train(4096)
print(large - small, remote)
"""


@pytest.mark.thorough
def test_the_client_keeps_no_copy_of_a_large_model(server):
    env = os.environ | {"TENSORWIRE_URL": server.url}
    command = [sys.executable, "-c", TRAINING_A_LARGE_MODEL]
    output = subprocess.check_output(command, env=env, cwd=Path(__file__).parent)
    growth, remote = map(int, output.split())
    print(f"the client grew by {growth >> 20}M, and the server holds {remote >> 20}M")
    assert remote > 4 * (512 << 20)
    assert growth < 16 << 20


def test_memory_stays_level_over_many_steps(server, session):
    model = nn.Sequential(nn.Linear(32, 64), nn.Dropout(), nn.GELU(), nn.Linear(64, 4)).to("tw")
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2000)

    def after(steps):
        for _ in range(steps):
            x, y = torch.randn(16, 32).to("tw"), torch.randint(4, (16,)).to("tw")
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            loss.item()
        gc.collect()
        sys._clear_type_cache()
        stats = session.stats()
        return (stats.live_tensors, stats.bytes_in_use), sys.getallocatedblocks(), resident()

    first, last = after(100), after(1000)
    print(first, last, resident(server.pid))
    assert last[0] == first[0]
    assert last[1] - first[1] < 500
    assert last[2] - first[2] < 8 << 20
