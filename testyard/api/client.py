"""Runs use cases on a remote server, and rebuilds their typed results."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from testyard.api.binding import PREFIX
from testyard.api.statuses import ERRORS
from testyard.api.table import binding_of
from testyard.batches.batch import Batch
from testyard_base.errors import BadInput, YardError

if TYPE_CHECKING:
    from testyard.uploads.files import SentFile
    from testyard.uploads.upload import Upload

TIMEOUT = httpx.Timeout(600, connect=10)  # a submission may have to fetch a large repository
TRIES = 4


class Unavailable(YardError):
    """The server did not take the request, or its answer was lost."""


class Client:
    def __init__(self, server: str, token: str) -> None:
        if not server.startswith(("http://", "https://")):
            raise BadInput(f"{server!r} is not a server's URL; write it like https://testyard.example.com")
        if not (token.isascii() and token.isprintable()):
            raise BadInput("the token has characters that no token has; copy it again")
        self._server = server.rstrip("/")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT)

    def call(self, use_case: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (binding := binding_of(use_case)) is None:
            raise BadInput(f"{use_case.__name__} runs only on the server's own host; unset TESTYARD_SERVER")
        arguments = binding.signature.bind(*args, **kwargs).arguments
        path = binding.path_for(arguments)
        fields = to_jsonable_python(binding.flatten(arguments))
        if binding.method == "GET":
            defaults = binding.model.model_fields
            query = {name: value for name, value in fields.items() if value != defaults[name].default}
            reply = self._request("GET", path, params=query)
        else:
            reply = self._request("POST", path, json=fields)
        return TypeAdapter(binding.types["return"]).validate_json(reply.content)

    def upload(self, about: Upload, reports: list[SentFile], logs: list[SentFile], key: str | None) -> Batch:
        with ExitStack() as opened:
            files = [
                (field, (file.name, opened.enter_context(file.path.open("rb"))))
                for field, sent in (("reports", reports), ("logs", logs))
                for file in sent
            ]
            reply = self._request(
                "POST", "/uploads", key, params=about.model_dump(exclude_none=True), files=files
            )
        return TypeAdapter(Batch).validate_json(reply.content)

    def download(self, batch_id: int, name: str, target: Path) -> None:
        path = f"/batches/{batch_id}/download"
        with self._exchange("GET", path, params={"name": name}) as reply, target.open("wb") as file:
            file.writelines(reply.iter_bytes())

    def _request(self, method: str, path: str, key: str | None = None, **content: Any) -> httpx.Response:
        """Tries again through a restart of the server, under one idempotency key."""
        headers = {"Idempotency-Key": quote(key or uuid.uuid4().hex)} if method == "POST" else {}
        retrying = Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_attempt(TRIES),
            wait=wait_exponential(0.25),
            reraise=True,
        )
        return retrying(self._fetch, method, path, headers=headers, **content)

    def _fetch(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._exchange(method, path, **options) as reply:
            reply.read()
        if reply.headers.get("Content-Type") != "application/json":
            raise BadInput(
                f"{self._server} does not answer like Testyard's API; is it the workbench's address?"
            )
        return reply

    @contextmanager
    def _exchange(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, f"{self._server}{PREFIX}{path}", **options) as reply:
                if not reply.is_success:
                    reply.read()
                    raise self._refusal(reply)
                yield reply
        except httpx.InvalidURL as error:
            raise BadInput(f"{self._server}: {error}") from None
        except httpx.TransportError as error:
            raise Unavailable(f"cannot reach {self._server}: {error}") from None

    def _refusal(self, reply: httpx.Response) -> YardError:
        try:
            detail = reply.json()["detail"]
        except ValueError, KeyError, TypeError:  # a proxy's own page, say
            detail = f"{self._server} answered {reply.status_code} {reply.reason_phrase}"
        if reply.status_code in (502, 503, 504):
            return Unavailable(detail)
        return ERRORS.get(reply.status_code, YardError)(detail)
