"""A TCP proxy on loopback that cuts each connection after a random number of bytes."""

import contextlib
import random
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        left = proxy.next_allowance()
        with socket.create_connection(proxy.target) as upstream, contextlib.suppress(OSError):
            other = {self.request: upstream, upstream: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select(other, [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if len(data) >= left:
                    proxy.cuts["reply" if source is upstream else "request"] += 1
                    other[source].sendall(data[:left])
                    return
                left -= len(data)
                other[source].sendall(data)


@contextlib.contextmanager
def cutting_proxy(url, seed, most_bytes):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        points = random.Random(seed)
        proxy.daemon_threads = True
        proxy.target = ("127.0.0.1", urlsplit(url).port)
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.cuts = {"request": 0, "reply": 0}
        proxy.next_allowance = lambda: points.randrange(most_bytes)
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
