"""What people do meanwhile, through the API: submit, borrow, cancel, hold, release and return machines."""

from contextlib import suppress

import httpx

from tests.product.chaos.evidence import query
from tests.support.api import http_client


class People:
    def __init__(self, lab, orders):
        self.lab, self.orders = lab, orders
        self.placed = {}  # orders, by the id that the API gave their submission
        self.cancels = {}  # by batch: whether the API confirmed it
        self._held = set()
        self._api = http_client(lab.api_url, lab.token)
        self._api.timeout = 20

    def submit(self, room):
        """Like every action here, what fails is tried again at the next call."""
        with suppress(httpx.HTTPError):
            for order in self.orders[len(self.placed) :][: max(0, room)]:
                body = {"suite": f"{order.project}-{order.design}", "priority": order.priority}
                path, id = "/submissions", "id"
                if order.design == "loan":
                    path, id, body = "/loans", "submission_id", {"suite": body["suite"], "reason": "to try"}
                reply = self._post(path, body, {"Idempotency-Key": f"order-{len(self.placed)}"})
                assert reply.is_success, reply.text
                self.placed[reply.json()[id]] = order

    def attend(self, live):
        """Cancels and holds the batches whose orders say so, and gives machines back."""
        with suppress(httpx.HTTPError):
            for batch in live:
                self._meddle(batch)
            self._tidy()

    def ask_for_a_diagnosis(self):
        if not query(self.lab, "SELECT id FROM tasks WHERE state IN ('pending', 'running')"):
            for cluster in query(self.lab, "SELECT id FROM clusters ORDER BY id LIMIT 1"):
                with suppress(httpx.HTTPError):
                    self._post(f"/clusters/{cluster['id']}/diagnose", {"hint": "look again"})

    def _meddle(self, batch):
        order, number = self.placed.get(batch["submission_id"]), batch["id"]
        if not order or batch["is_build"]:
            return
        if order.cancel_when == batch["state"] and not self.cancels.get(number):
            self.cancels[number] = False
            self.cancels[number] = self._post(f"/batches/{number}/cancel").is_success
        elif order.hold and batch["state"] == "running" and number not in self._held:
            self._post(f"/holds/{number}", {"reason": "to look around"})
            self._held.add(number)

    def _tidy(self):
        seen = "state = 'preserved' AND since < UNIX_TIMESTAMP() - 3"
        for row in query(self.lab, f"SELECT DISTINCT holder FROM machines WHERE {seen}"):
            self._post(f"/holds/{row['holder']}/release")
        for row in query(
            self.lab, "SELECT name FROM machines WHERE state = 'quarantined' AND fault = 'evidence'"
        ):
            self._post(f"/machines/{row['name']}/return", {"discard": True})

    def _post(self, path, body=None, headers=None):
        reply = self._api.post(path, json=body or {}, headers=headers)
        return reply.raise_for_status() if reply.is_server_error else reply
