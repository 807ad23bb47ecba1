"""Watches a running server."""

import re
import time
from urllib.request import urlopen


def metric(url, name):
    with urlopen(f"{url}/metrics") as reply:
        return float(re.search(rf"^{name}\b\S* (.*)", reply.read().decode(), re.MULTILINE)[1])


def eventually(holds, seconds=10):
    for _ in range(50 * seconds):
        if holds():
            return
        time.sleep(0.02)
    raise AssertionError("it never held")
