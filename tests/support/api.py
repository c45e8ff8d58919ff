"""The real API on a loopback port, in a thread."""

import socket
import threading
import uuid
from contextlib import contextmanager

import httpx
import uvicorn

from tests.support.waiting import wait_for
from testyard.access.tokens import create_token
from testyard.api.app import create_app
from testyard.core.actor import Role, local_actor


@contextmanager
def serving(yard):
    """Yields the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(
            uvicorn.Config(create_app(yard), log_level="warning", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def new_token(yard, role="maintainer", project="*", name=None):
    return create_token(yard, local_actor(), name or uuid.uuid4().hex, Role(role), [project]).secret


def http_client(url, token=None):
    """Takes paths below /api/v1, or whole URLs."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=120)
