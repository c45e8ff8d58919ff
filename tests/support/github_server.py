"""GitHub's REST API and webhooks, as far as Testyard uses them."""

import hmac
import json
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import unquote

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.forge_base import PATH, SECRET, TOKEN, USERS, ForgeServer


class GitHubServer(ForgeServer):
    kind, api, namespace, page_size = "github", "/api/v3", "pull", 30

    def __init__(self, folder):
        super().__init__(folder)
        self.check_runs = []  # dicts with head_sha, name, conclusion and output
        self.fine_grained = False  # such a token cannot read them
        self.app_key = None

    def app_settings(self, monkeypatch, **more):
        """As in "Authenticating as a GitHub App installation" in GitHub's documents."""
        self.app_key = rsa.generate_private_key(65537, 2048)
        pem = self.app_key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        monkeypatch.setenv("APP_KEY", pem.decode())
        return {**self.settings(monkeypatch, **more), "token": None, "app": {"id": 77, "key": "env:APP_KEY"}}

    def accepts(self, token, path):
        if path.endswith(("/installation", "/access_tokens")):
            return jwt.decode(token, self.app_key.public_key(), ["RS256"])["iss"] == "77"
        return super().accepts(token, path)

    def enqueue(self, project, pull):
        """As in "Managing a merge queue": a branch of its own, whose commit needs the required statuses."""
        branch = f"gh-readonly-queue/{pull.target}/pr-{pull.number}-{self.git('rev-parse', pull.target)}"
        project.git("switch", "-qc", branch, pull.target)
        project.git("merge", "-q", "--no-ff", "--no-edit", pull.branch)
        self.push(project, f"{branch}:refs/heads/{branch}")
        return branch

    def queue_webhook(self, branch, action="checks_requested"):
        return self.signed(
            "merge_group", {"action": action, "merge_group": {"head_ref": f"refs/heads/{branch}"}}
        )

    @property
    def repo(self):
        return f"{self.root}{self.api}/repos/{PATH}"

    def webhook(self, pull, note=None):
        event = {"action": "synchronize", "number": pull.number}
        if note:
            issue = {"number": pull.number, "pull_request": {}}
            event = {"action": "created", "issue": issue, "comment": {"body": note.body}}
        return self.signed("issue_comment" if note else "pull_request", event)

    def signed(self, name, event):
        body = json.dumps({**event, "repository": {"full_name": PATH}}).encode()
        return {
            "X-GitHub-Event": name,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest(),
        }, body

    def refusal(self):
        headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Limit": 5000}
        return (
            403,
            {"message": "API rate limit exceeded"},
            {**headers, "X-RateLimit-Reset": int(time.time()) + 600},
        )

    def routes(self):
        repo = f"/repos/{PATH}"
        roles = {"bot": "maintain", "maintainer": "maintain", "developer": "write", "stranger": "read"}
        return {
            ("GET", "/user"): lambda _: (
                (403, {"message": "Resource not accessible by integration"})
                if self.app_key
                else (200, {"id": 1, "login": "bot"})
            ),
            ("GET", repo + "/installation"): lambda _: (200, {"id": 9, "app_slug": "yard"}),
            ("POST", "/app/installations/9/access_tokens"): lambda _: (201, {"token": TOKEN}),
            ("GET", repo + "/git/matching-refs/(.+)"): self.matching_refs,
            ("GET", repo + "/pulls"): self.list_pulls,
            ("POST", repo + "/pulls"): self.create,
            ("GET", repo + r"/pulls/(\d+)"): lambda _, number: (200, self.shown(self.pulls[int(number)])),
            ("PATCH", repo + r"/pulls/(\d+)"): self.update,
            ("GET", repo + r"/pulls/(\d+)/reviews"): self.reviews,
            ("GET", repo + r"/pulls/(\d+)/comments"): lambda _, number: self.notes(number, on_lines=True),
            ("GET", repo + r"/issues/(\d+)/comments"): lambda _, number: self.notes(number, on_lines=False),
            ("POST", repo + r"/issues/(\d+)/comments"): lambda data, number: self.write_note(
                data, number, None
            ),
            ("PATCH", repo + r"/issues/comments/(\d+)"): lambda data, note: self.write_note(data, None, note),
            ("GET", repo + r"/collaborators/(\w+)/permission"): lambda _, user: (
                200,
                {"permission": roles[user].replace("maintain", "write"), "role_name": roles[user]},
            ),
            ("POST", repo + r"/statuses/(\w+)"): self.post_status,
            ("GET", repo + r"/(?:statuses|commits)/(\w+)(?:/statuses)?"): lambda _, sha: (
                200,
                [{**each, "context": each["name"]} for each in self.statuses[::-1] if each["sha"] == sha],
            ),
            ("GET", repo + r"/commits/(\w+)/check-runs"): self.runs,
        }

    def list_pulls(self, query):
        if "head" not in query:
            return 200, [self.shown(pull) for pull in self.open_pulls()]
        found = self.open_pulls(query["head"].removeprefix("db:"))
        return 200, [self.shown(pull) for pull in found if not pull.fork]

    def matching_refs(self, _, start):
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname)", f"refs/{unquote(start)}")
        return 200, [{"ref": ref, "object": {"sha": sha}} for ref, sha in map(str.split, listed.splitlines())]

    def shown(self, pull):
        return {
            "number": pull.number,
            "url": f"{self.repo}/pulls/{pull.number}",
            "issue_url": f"{self.repo}/issues/{pull.number}",
            "html_url": f"{self.root}/{PATH}/pull/{pull.number}",
            "title": pull.title,
            "updated_at": pull.updated_at,
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2025-01-01T00:00:00Z" if pull.state == "merged" else None,
            "user": {"login": "stranger" if pull.fork else "developer"},
            "head": {"ref": pull.branch, "sha": self.head(pull), "repo": {"id": 8 if pull.fork else 7}},
            "base": {"ref": pull.target, "repo": {"id": 7}},
        }

    def shown_note(self, note):
        line = {"line": None if note.outdated else note.line, "original_line": note.line}
        at = {"path": note.path, **line} if note.path else {}
        user = {"id": USERS[note.author], "login": note.author}
        return {
            "id": note.id,
            "url": f"{self.repo}/issues/comments/{note.id}",
            "body": note.body,
            "user": user,
            "created_at": datetime.fromtimestamp(note.id, UTC).isoformat(),
            **at,
        }

    def notes(self, number, on_lines):
        notes = (each for each in self.pulls[int(number)].comments if not each.review)
        return 200, [self.shown_note(each) for each in notes if bool(each.path) == on_lines]

    def reviews(self, _, number):
        found = [
            self.shown_note(each) | {"state": each.review}
            for each in self.pulls[int(number)].comments
            if each.review
        ]
        for review in found:
            written = review.pop("created_at")
            review.update({} if review["state"] == "PENDING" else {"submitted_at": written})
        return 200, found

    def runs(self, _, sha):
        if self.fine_grained:
            return 403, {"message": "Resource not accessible by personal access token"}
        found = [{"html_url": None, **run} for run in self.check_runs if run["head_sha"] == sha]
        return 200, {"total_count": len(found), "check_runs": found}

    def create(self, data):
        if any(not pull.fork for pull in self.open_pulls(data["head"])):
            return 422, {"message": "A pull request already exists"}
        return 201, self.update(data, self.open(data["head"], data["base"]).number)[1]

    def update(self, data, number):
        pull = self.pulls[int(number)]
        pull.title, pull.body = data["title"], data["body"]
        return 200, self.shown(pull)

    def write_note(self, data, number, note_id):
        if len(data["body"]) > 65_536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        me = "yard[bot]" if self.app_key else "bot"
        note = self.note(note_id) if note_id else self.comment(self.pulls[int(number)], me, "")
        note.body = data["body"]
        return 200 if note_id else 201, self.shown_note(note)

    def post_status(self, data, sha):
        if data["state"] not in ("pending", "success", "failure", "error") or len(data["description"]) > 140:
            return 422, {"message": "Validation Failed"}
        return 201, self.add_status(
            sha, data["context"], data["state"], data["description"], data["target_url"]
        )
