"""A loopback HTTP server that records what is posted to it, and answers as it is told."""

import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: Message
    body: str
    status: int


class HttpSink:
    """`answer` takes a body and gives a status. While `awake` is clear, requests hang."""

    def __init__(self):
        self.posts = []
        self.answer = lambda body: 204
        self.headers = {}
        self.text = ""
        self.awake = threading.Event()
        self.awake.set()
        self.was_called = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.sink = self
        # A client that has given up on a hanging request is no error.
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()

    def lines(self):
        """Those of the posts that were accepted."""
        accepted = (post for post in list(self.posts) if post.status < 300)
        return [line for post in accepted for line in post.body.split("\n")]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sink = self.server.sink
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        sink.was_called.set()
        sink.awake.wait()
        status = sink.answer(body)
        sink.posts.append(Post(self.path, self.headers, body, status))
        self.send_response(status)
        for name, value in sink.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sink.text.encode())

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
