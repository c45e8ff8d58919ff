"""What the local GitLab and GitHub share: tokens, paging, faults and git over HTTP."""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN, SECRET, PATH = "forge-token-5f1c", "webhook-secret-9d2e", "db/core"
USERS = {"bot": 1, "maintainer": 2, "developer": 3, "stranger": 4, "yard[bot]": 5}


@dataclass
class Note:
    id: int
    author: str
    body: str
    path: str | None = None
    line: int | None = None
    outdated: bool = False  # its line is gone
    review: str | None = None  # GitHub's state of the review that this is
    internal: bool = False  # GitLab's


@dataclass
class Pull:
    number: int
    branch: str
    target: str
    title: str = "A change"
    body: str = ""
    fork: bool = False
    state: str = "open"
    updated_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    comments: list = field(default_factory=list)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, content, headers = self.server.forge.answer(self.command, self.path, self.headers, body)
        if not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = answer

    def log_message(self, *_):
        pass


class ForgeServer:
    def __init__(self, folder):
        self.folder, self.bare = folder, folder / f"{PATH}.git"
        self.bare.mkdir(parents=True)
        self.git("init", "-q", "--bare", "-b", "main")
        self.pulls, self.statuses = {}, []  # statuses: dicts with sha, name, state, description, target_url
        self.rate_limited = 0  # refuse this many calls
        self.lose_replies = 0  # carry out this many writes, but answer 502
        self.forbidden = False  # refuse every write, as to a token that may only read
        self.writes = 0
        self.ids = itertools.count(100)
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.forge = self
        self.root = f"http://127.0.0.1:{self.http.server_port}"
        self.git_url = f"{self.root}/{PATH}.git"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()

    def settings(self, monkeypatch, **more):
        monkeypatch.setenv("FORGE_TOKEN", TOKEN)
        monkeypatch.setenv("FORGE_SECRET", SECRET)
        secrets = {"token": "env:FORGE_TOKEN", "webhook_secret": "env:FORGE_SECRET"}
        return {"kind": self.kind, "url": f"{self.root}/{PATH}", **secrets, **more}

    def git(self, *arguments):
        done = subprocess.run(
            ["git", "-C", self.bare, *arguments], check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def push(self, project, refs="refs/heads/*:refs/heads/*"):
        project.git("push", "-q", "--force", self.bare, refs)

    def open(self, branch, target="main", **more):
        pull = Pull(len(self.pulls) + 1, branch, target, **more)
        self.pulls[pull.number] = pull
        return pull

    def push_from_fork(self, project, pull):
        self.push(project, f"{pull.branch}:{self.ref(pull)}")

    def ref(self, pull):
        return f"refs/{self.namespace}/{pull.number}/head" if pull.fork else f"refs/heads/{pull.branch}"

    def head(self, pull):
        return self.git("rev-parse", self.ref(pull))

    def comment(self, pull, author, body, path=None, line=None, **more):
        pull.comments.append(Note(next(self.ids), author, body, path, line, **more))
        return pull.comments[-1]

    def add_status(self, sha, name, state, description="", target_url=""):
        status = {"sha": sha, "name": name, "state": state, "description": description}
        self.statuses.append({"id": next(self.ids), **status, "target_url": target_url})
        return self.statuses[-1]

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        if url.path.startswith(f"/{PATH}.git/"):
            return self.serve_git(method, url, headers, body)
        token = headers.get("PRIVATE-TOKEN") or headers.get("Authorization", "").partition(" ")[2]
        if not self.accepts(token, url.path):
            return 401, {"message": "Bad credentials"}, {}
        if self.forbidden and method != "GET":
            return 403, {"message": "Resource not accessible by this token"}, {}
        if self.rate_limited:
            self.rate_limited -= 1
            return self.refusal()
        for (verb, pattern), route in self.routes().items():
            if verb == method and (found := re.fullmatch(self.api + pattern, url.path)):
                query = dict(parse_qsl(url.query))
                try:
                    status, content = route(json.loads(body) if body else query, *found.groups())
                except KeyError:
                    break
                self.writes += method != "GET"
                if method != "GET" and self.lose_replies:
                    self.lose_replies -= 1
                    return 502, {"message": "Bad Gateway"}, {}
                if isinstance(content, dict) and "check_runs" in content:
                    status, runs, headers = self.paged(url, query, content["check_runs"])
                    return status, {**content, "check_runs": runs}, headers
                return self.paged(url, query, content) if isinstance(content, list) else (status, content, {})
        return 404, {"message": "Not Found"}, {}

    def accepts(self, token, path):
        return token == TOKEN

    def paged(self, url, query, items):
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", self.page_size)), 100)
        following = f'<{self.root}{url.path}?{urlencode({**query, "page": page + 1})}>; rel="next"'
        return (
            200,
            items[(page - 1) * size : page * size],
            {"Link": following} if page * size < len(items) else {},
        )

    def serve_git(self, method, url, headers, body):
        if not base64.b64decode(headers.get("Authorization", "").partition(" ")[2]).endswith(
            f":{TOKEN}".encode()
        ):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": method,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(fields.pop("Status", "200")[:3]), content, fields

    def open_pulls(self, branch=None):
        return [
            pull for pull in self.pulls.values() if pull.state == "open" and branch in (None, pull.branch)
        ]

    def note(self, number):
        return {note.id: note for pull in self.pulls.values() for note in pull.comments}[int(number)]
