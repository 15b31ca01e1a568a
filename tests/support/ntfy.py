"""A loopback stand-in for an ntfy server.

It follows docs/publish.md of binwiederhier/ntfy, at commit 0182bd5: "Picking a topic", "Message
title" (with RFC 2047), "Publish as JSON" and "Attach local file".
"""

import json
import re
import threading
from email.header import decode_header, make_header
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Ntfy:
    """`messages` has the topic, title and message of each. While `is_down`, it answers 503."""

    def __init__(self):
        self.messages = []
        self.is_down = False
        self.takes_attachments = True
        # A message with this text in it is refused, as by a filter in front of the server.
        self.forbidden = None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.ntfy = self
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def apprise_url(self, topic="greenhouse"):
        return f"ntfy://{self.address}/{topic}?mode=private"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        ntfy = self.server.ntfy
        message = self._message(self.rfile.read(int(self.headers["Content-Length"])))
        if ntfy.is_down:
            self._answer(503, {"error": "service unavailable"})
        elif not re.fullmatch(r"[-_A-Za-z0-9]{1,64}", message.get("topic", "")):
            self._answer(400, {"error": "invalid request: topic invalid"})
        elif ntfy.forbidden and ntfy.forbidden in repr(message):
            self._answer(403, {"error": "forbidden"})
        elif "attachment" in message and not ntfy.takes_attachments:
            self._answer(400, {"error": "invalid request: attachments not allowed"})
        else:
            ntfy.messages.append(message)
            self._answer(200, {"event": "message", "topic": message["topic"]})

    do_PUT = do_POST  # noqa: N815

    def _message(self, body):
        url = urlsplit(self.path)
        if url.path == "/":
            return json.loads(body)
        message = dict(parse_qsl(url.query)) | {"topic": url.path[1:]}
        for key in ("title", "filename", "priority"):
            if value := self.headers[f"X-{key}"] or self.headers[key]:
                message[key] = str(make_header(decode_header(value)))
        return message | (
            {"attachment": body} if "filename" in message else {"message": body.decode()}
        )

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
