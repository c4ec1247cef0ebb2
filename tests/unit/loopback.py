"""A small HTTP server on loopback that records what it is asked."""

import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Site:
    url: str
    requests: list[Request] = field(default_factory=list)


@contextmanager
def running(server: socketserver.TCPServer) -> Iterator[int]:
    """Yields its port."""
    threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def site(answer: Callable[[Request], tuple[int, str | bytes]], content_type: str = "") -> Iterator[Site]:
    seen: list[Request] = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(Request(self.command, self.path, self.headers, body))
            status, text = answer(seen[-1])
            data = text.encode() if isinstance(text, str) else text
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            if content_type:
                self.send_header("Content-Type", content_type)
            if status == 302:
                self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond  # noqa: N815

        def log_message(self, *_: object) -> None:
            pass

    with running(socketserver.TCPServer(("127.0.0.1", 0), Handler)) as port:
        yield Site(f"http://127.0.0.1:{port}", seen)
