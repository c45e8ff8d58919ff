"""GitLab's REST API and webhooks, as far as Testyard uses them.

A status finds its pipeline as in GitLab's Ci::CreateCommitStatusService.
"""

import json
import re
import uuid

from tests.support.forge_base import PATH, SECRET, USERS, ForgeServer


class GitLabServer(ForgeServer):
    kind, api, namespace, page_size = "gitlab", "/api/v4", "merge-requests", 20

    def __init__(self, folder):
        super().__init__(folder)
        self.pipelines = []  # oldest first

    def add_pipeline(self, sha, ref):
        number = next(self.ids)
        url = f"{self.root}/{PATH}/-/pipelines/{number}"
        self.pipelines.append({"id": number, "sha": sha, "ref": ref, "web_url": url})
        return self.pipelines[-1]

    def state_of(self, pipeline):
        """Its own jobs have passed, so our status decides."""
        ours = [each["state"] for each in self.statuses if each.get("pipeline_id") == pipeline["id"]]
        return ours[-1].replace("pending", "running") if ours else "success"

    def pipelines_of(self, _, number):
        refs = (self.pulls[int(number)].branch, f"refs/merge-requests/{number}/")
        found = [each for each in self.pipelines[::-1] if each["ref"].startswith(refs)]
        return 200, [{**each, "status": self.state_of(each)} for each in found]

    def webhook(self, pull, note=None):
        """The headers and body of the event for a push to the request or, with `note`, a comment."""
        event = {
            "object_kind": "merge_request",
            "object_attributes": {"iid": pull.number, "action": "update"},
        }
        if note:
            about = {"note": note.body, "noteable_type": "MergeRequest"}
            event = {"object_kind": "note", "object_attributes": about, "merge_request": {"iid": pull.number}}
        headers = {
            "X-Gitlab-Event": "Note Hook" if note else "Merge Request Hook",
            "X-Gitlab-Token": SECRET,
            "Idempotency-Key": str(uuid.uuid4()),
        }
        return headers, json.dumps({**event, "project": {"path_with_namespace": PATH}}).encode()

    def refusal(self):
        return 429, b"Retry later", {"Retry-After": 30, "RateLimit-Remaining": 0}

    def routes(self):
        project = "/projects/db%2Fcore"
        request = project + r"/merge_requests/(\d+)"
        return {
            ("GET", "/user"): lambda _: (200, {"id": 1, "username": "bot"}),
            ("GET", project + "/merge_requests"): lambda query: (
                200,
                [self.shown(pull) for pull in self.open_pulls(query.get("source_branch"))],
            ),
            ("POST", project + "/merge_requests"): self.create,
            ("GET", request): lambda _, number: (200, self.shown(self.pulls[int(number)])),
            ("PUT", request): self.update,
            ("GET", request + "/notes"): lambda _, number: (
                200,
                [self.shown_note(note) for note in self.pulls[int(number)].comments],
            ),
            ("POST", request + "/notes"): self.write_note,
            ("PUT", request + r"/notes/(\d+)"): self.write_note,
            ("GET", project + r"/members/all/(\d+)"): lambda _, user: (
                200,
                {"id": int(user), "access_level": {1: 40, 2: 40, 3: 30}[int(user)]},
            ),
            ("GET", request + "/pipelines"): self.pipelines_of,
            ("GET", project + r"/repository/commits/(\w+)"): lambda _, sha: (
                200,
                {"id": sha, "parent_ids": self.git("rev-parse", f"{sha}^@").split()},
            ),
            ("POST", project + r"/statuses/(\w+)"): self.post_status,
            ("GET", project + r"/repository/commits/(\w+)/statuses"): lambda _, sha: (
                200,
                [{**each, "status": each["state"]} for each in self.latest(sha).values()],
            ),
        }

    def shown(self, pull):
        return {
            "iid": pull.number,
            "web_url": f"{self.root}/{PATH}/-/merge_requests/{pull.number}",
            "title": pull.title,
            "updated_at": pull.updated_at,
            "state": pull.state.replace("open", "opened"),
            "author": {"username": "stranger" if pull.fork else "developer"},
            "source_branch": pull.branch,
            "target_branch": pull.target,
            "sha": self.head(pull),
            "source_project_id": 8 if pull.fork else 7,
            "target_project_id": 7,
        }

    def shown_note(self, note):
        line = {"new_line": None, "old_line" if note.outdated else "new_line": note.line}
        at = {"position": {"new_path": note.path, **line}} if note.path else {}
        author = {"id": USERS[note.author], "username": note.author}
        return {
            "id": note.id,
            "body": note.body,
            "system": False,
            "internal": note.internal,
            "author": author,
            **at,
        }

    def create(self, data):
        if any(not pull.fork for pull in self.open_pulls(data["source_branch"])):
            return 409, {"message": ["Another open merge request already exists for this source branch"]}
        return 201, self.update(data, self.open(data["source_branch"], data["target_branch"]).number)[1]

    def update(self, data, number):
        pull = self.pulls[int(number)]
        pull.title, pull.body = data["title"], data["description"]
        self.quick_actions(pull, pull.body)
        return 200, self.shown(pull)

    def write_note(self, data, number, note_id=None):
        pull = self.pulls[int(number)]
        if len(data["body"]) > 1_000_000:
            return 400, {"message": "Note is too long"}
        note = self.note(note_id) if note_id else self.comment(pull, "bot", "")
        note.body = data["body"]
        self.quick_actions(pull, note.body)
        return 200 if note_id else 201, self.shown_note(note)

    def quick_actions(self, pull, text):
        if re.search(r"^/merge\b", text, re.MULTILINE):
            pull.state = "merged"

    def latest(self, sha):
        return {(each["name"], each.get("pipeline_id")): each for each in self.statuses if each["sha"] == sha}

    def post_status(self, data, sha):
        if not data.get("ref") and not self.git("branch", "--contains", sha):
            return 404, {"message": "404 References for commit Not Found"}
        if data["state"] not in ("pending", "running", "success", "failed", "canceled"):
            return 400, {"error": "state does not have a valid value"}
        if max(len(data[key]) for key in ("ref", "description", "target_url")) > 255:
            return 400, {"message": "is too long (maximum is 255 characters)"}
        matching = [
            each
            for each in self.pipelines
            if (each["sha"], each["ref"], each["id"])
            == (sha, data["ref"], data.get("pipeline_id", each["id"]))
        ]
        pipeline = matching[-1] if matching else self.add_pipeline(sha, data["ref"])
        if (
            data["state"]
            == self.latest(sha).get((data["name"], pipeline["id"]), {}).get("state")
            == "pending"
        ):
            return 400, {"message": "Cannot transition status via :enqueue from :pending"}
        status = self.add_status(sha, data["name"], data["state"], data["description"], data["target_url"])
        status.update(ref=data["ref"], pipeline_id=pipeline["id"])
        return 201, status
