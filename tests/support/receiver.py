"""An HTTP server on loopback that keeps every request it gets."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers 200, unless `routes[path]` is a function of the request and the handler.

    That returns a status, or a status with a body and headers, or None if it has answered itself.
    The path /hold answers once `released` is set, and /fail answers 500.
    """

    def __init__(self, tls=None):
        self.requests = []
        self.released = threading.Event()
        self.routes = {"/hold": self._hold, "/fail": lambda *_: (500, b"it broke", {})}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self._scheme = "https" if tls else "http"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, path="/"):
        return f"{self._scheme}://127.0.0.1:{self.port}{path}"

    def at(self, path):
        return [request for request in self.requests if request.path == path]

    def _hold(self, *_):
        self.released.wait()
        return 200


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def answer(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.time())
        receiver.requests.append(request)
        reply = receiver.routes.get(self.path, lambda *_: 200)(request, self)
        if reply is None:
            self.close_connection = True
            return
        status, body, headers = reply if isinstance(reply, tuple) else (reply, b"", {})
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = answer

    def log_message(self, *_):
        pass
