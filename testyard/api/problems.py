"""Every refusal is `{"detail": TEXT}`, and the text names the cause."""

import logging
from dataclasses import dataclass
from functools import partial

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from testyard.api.statuses import STATUSES
from testyard.core.outages import store_is_full
from testyard.core.yard import STORE_DOWN, VALUE_OUT_OF_RANGE
from testyard_base.errors import in_brief

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    detail: str


def explain_errors(app: FastAPI) -> None:
    for error, status in STATUSES.items():
        app.add_exception_handler(error, partial(_refused, status))
    for error in VALUE_OUT_OF_RANGE:
        app.add_exception_handler(error, _out_of_range)
    for error in STORE_DOWN:
        app.add_exception_handler(error, _store_down)
    app.add_exception_handler(OSError, _files_down)
    app.exception_handler(RequestValidationError)(_invalid)


def _problem(status: int, detail: str) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"detail": in_brief(detail).encode(errors="replace").decode()}, status, headers)


async def _refused(status: int, request: Request, error: Exception) -> JSONResponse:
    return _problem(status, str(error))


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    if isinstance(error.body, bytes):
        return _problem(400, "body: send JSON, with the header `Content-Type: application/json`")
    causes = (f"{'.'.join(map(str, each['loc'])):.200}: {each['msg']}" for each in error.errors()[:10])
    return _problem(400, "\n".join(causes))


async def _out_of_range(request: Request, error: Exception) -> JSONResponse:
    return _problem(400, f"a value does not fit in the store: {getattr(error, 'orig', error)}")


async def _store_down(request: Request, error: Exception) -> JSONResponse:
    log.error("the store failed: %s", getattr(error, "orig", error))
    if store_is_full(error):
        return _problem(503, "the store cannot be written; make room on its disk, and try again")
    return _problem(503, "the store does not answer; try again")


async def _files_down(request: Request, error: Exception) -> JSONResponse:
    log.error("%s %s failed: %s", request.method, request.url.path, error)
    cause = getattr(error, "strerror", None) or "see its log"
    return _problem(503, f"the server cannot use its disk or its archive ({cause}); try again")
