"""A scripted model server. It proves plumbing, never quality.

    with ModelServer(call("search_logs", pattern="x"), status(429), {"typed": "reply"}, "text") as server:
        server.use(monkeypatch)      # or server.env for a child process, or server.model() for a client

Each request takes the next step, and the last step repeats. A step is a `call`, a list of calls, text, a
dict (sent as JSON text), a `status`, `raw` bytes, a `Cut`, `HANG`, or a function from the request's
body to a step. With a `provider` from providers.py, it speaks and refuses as that one does.
"""

import json
import select
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.providers import Chat, Refused

HANG = object()


@dataclass
class ToolCall:
    name: str
    arguments: str


@dataclass
class Response:
    code: int
    body: bytes
    retry_after: float = 0.01


@dataclass
class Cut:
    """A reply that reached the limit of its length."""

    step: object = ""


def call(name, /, **arguments):
    return ToolCall(name, json.dumps(arguments))


def status(number, message="scripted failure", retry_after=0.01, **more):
    return Response(number, json.dumps({"error": {"message": message, **more}}).encode(), retry_after)


def raw(body):
    return Response(200, body)


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def said(request):
    """All the text that a request shows to the model."""
    return "\n".join(message["content"] or "" for message in request["messages"])


class ModelServer:
    def __init__(self, *script, host="127.0.0.1", ignores_tools=False, provider=None):
        self.provider = provider or Chat()
        self.script = list(script)
        self.ignores_tools = ignores_tools
        self.requests = []
        self.hung_up = threading.Event()  # a client gave up on a HANG
        self._closing = threading.Event()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer((host, 0), _Handler)
        self._http.owner = self
        self.url = f"http://{host}:{self._http.server_port}/v1"
        self.env = {
            "TESTYARD_MODEL": "scripted",
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "scripted-key",
        }

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def use(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self

    def model(self, **settings):
        from diagnosis_agent.model import Model
        from diagnosis_agent.model_settings import ModelSettings

        return Model(ModelSettings(**{"name": "scripted", "base_url": self.url, **settings}))

    def next_step(self, path, request):
        with self._lock:
            self.requests.append(request)
            try:
                self.provider.admit(path, request)
            except Refused as refusal:
                return Response(refusal.code, json.dumps(refusal.body).encode())
            if self.ignores_tools and "tools" in request:
                return "I would look at the log."
            step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return step(request) if callable(step) else step

    def hang(self, connection):
        while not self._closing.is_set():
            if select.select([connection], [], [], 0.05)[0]:
                self.hung_up.set()
                return


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = self.server.owner.next_step(self.path, request)
        if step is HANG:
            self.server.owner.hang(self.connection)
            return
        response = step
        if not isinstance(step, Response):
            response = raw(
                json.dumps(self.server.owner.provider.reply(request, *_content(step, request))).encode()
            )
        self.send_response(response.code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("Retry-After-Ms", str(response.retry_after * 1000))
        with suppress(ConnectionError):  # the agent was killed meanwhile
            self.end_headers()
            self.wfile.write(response.body)

    def log_message(self, *_):
        pass


def _content(step, request):
    """A step's text and calls, and whether it was cut short."""
    if isinstance(step, Cut):
        return *_content(step.step, request)[:2], True
    if isinstance(step, str | dict):
        return step if isinstance(step, str) else json.dumps(step), [], False
    calls = step if isinstance(step, list) else [step]
    if "tools" not in request:
        return f'{{"call": {{"tool": "{calls[0].name}", "arguments": {calls[0].arguments}}}}}', [], False
    return None, calls, False
