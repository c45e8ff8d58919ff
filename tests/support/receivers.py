"""A real HTTP server and a real SMTP server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.waiting import free_port


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class HttpReceiver:
    """`answer(request)` gives the status, or the status and headers. `accepted` holds what got a 200."""

    def __init__(self):
        self.requests, self.accepted = [], []
        self.answer = lambda request: 200
        self.body = b""
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Received(self.path, dict(self.headers), body)
                receiver.requests.append(request)
                answer = receiver.answer(request)
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                if status == 200:
                    receiver.accepted.append(request)
                self.send_response(status)
                for name, value in {"Content-Length": len(receiver.body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(receiver.body)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # killed senders reset their connections
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class MailReceiver:
    """`answer()` gives the reply to DATA. `accepted` holds the messages that got a 250."""

    def __init__(self):
        self.accepted = []
        self.answer = lambda: "250 OK"
        self._controller = Controller(self, hostname="127.0.0.1", port=free_port(), ready_timeout=60)
        self.url = f"mailto://127.0.0.1:{self._controller.port}?from=testyard@example.com"

    async def handle_DATA(self, server, session, envelope):
        reply = self.answer()
        if reply.startswith("250"):
            self.accepted.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return reply

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
