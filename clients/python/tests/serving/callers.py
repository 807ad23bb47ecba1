"""Plain HTTP calls, and ways to see what the server did with them."""

import http.client
import json
import re
import socket
from urllib.parse import urlsplit


def request_bytes(path, body, token=None, method="POST"):
    data = b"" if body is None else json.dumps(body).encode()
    auth = f"Authorization: Bearer {token}\r\n" if token else ""
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{auth}Content-Length: {len(data)}"
    return f"{head}\r\n\r\n".encode() + data


def connected(server):
    address = urlsplit(server.url)
    return socket.create_connection((address.hostname, address.port), 60)


def exchange(server, requests):
    """Sends them in one write, so that the server reads them all before it runs any."""
    with connected(server) as stream, stream.makefile("rb") as reader:
        stream.sendall(b"".join(requests))
        replies = []
        for _ in requests:
            status, headers = int(reader.readline().split()[1]), http.client.parse_headers(reader)
            text = reader.read(int(headers["Content-Length"])).decode()
            fields = json.loads(text) if text.startswith("{") else {}
            replies.append({"status": status, "headers": headers, "body": text, **fields})
        return replies


def ask(server, path, body=None, token=None, method="POST"):
    return exchange(server, [request_bytes(path, body, token, method)])[0]


def metric(server, name, label="", token=None):
    text = ask(server, "/metrics", token=token, method="GET")["body"]
    return sum(map(float, re.findall(rf"^tensorwire_{name}\b\S*{label}\S* (.*)", text, re.M)))


def runs_saved(server, name, token=None):
    """How many of a function's calls joined another's run."""
    label = f'function="{name}"'
    total, runs = (
        metric(server, f"function_batch_size_{part}", label, token) for part in ("sum", "count")
    )
    return total - runs


def at_once(server, name, requests, tries=3):
    """The replies, and whether any shared a run. A lookup in storage may spread a try out."""
    before = runs_saved(server, name)
    for _ in range(tries):
        replies = exchange(server, requests)
        if runs_saved(server, name) > before:
            return replies, True
    return replies, False
