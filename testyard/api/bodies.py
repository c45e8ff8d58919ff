"""Screens a JSON body before FastAPI validates it, which builds an error for each of a million items."""

import json
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from testyard.access.sign_in import actor_from_token
from testyard_base.errors import BadInput

SMALL_BODY_BYTES = 10_000  # too small for its errors to matter
MAX_KEYS = 10_000
MAX_OBJECTS = 200_000


class ScreenedRoute(APIRoute):
    def check_caller(self, request: Request, token: str) -> None:
        actor_from_token(request.app.state.yard, token)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def screened(request: Request) -> Response:
            if self.body_field and (body := await request.body()):
                if len(body) > SMALL_BODY_BYTES:
                    await run_in_threadpool(self._screen_large, request, body)
                else:
                    _parsed(body)
            return await handle(request)

        return screened

    def _screen_large(self, request: Request, body: bytes) -> None:
        self.check_caller(request, get_authorization_scheme_param(request.headers.get("Authorization"))[1])
        if (data := _parsed(body)) is None:
            return
        try:
            self._validator.validate_python(data)
        except ValidationError as error:
            first = error.errors(include_input=False, include_url=False)[:10]
            problems = [{**each, "loc": ("body", *each["loc"])} for each in first]
            raise RequestValidationError(problems) from None

    @cached_property
    def _validator(self) -> SchemaValidator:
        assert self.body_field and self.body_field.field_info.annotation
        schema = TypeAdapter(self.body_field.field_info.annotation).core_schema
        return SchemaValidator(_failing_fast(schema), _use_prebuilt=False)


def _parsed(body: bytes) -> Any:
    """None if it is not JSON, which FastAPI then says."""
    objects = 0

    def counted(found: dict[str, Any]) -> dict[str, Any]:
        nonlocal objects
        objects += 1
        if len(found) > MAX_KEYS or objects > MAX_OBJECTS:
            raise BadInput(f"body: send at most {MAX_OBJECTS:,} objects, of at most {MAX_KEYS:,} keys each")
        return found

    try:
        data = json.loads(body, object_hook=counted)
        for field in data.items() if isinstance(data, dict) else ():
            _check_text(*field)
    except ValueError, RecursionError:
        return None
    return data


def _check_text(name: str, value: object) -> None:
    try:
        json.dumps([name, value], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise BadInput(f"body.{name:.60}: holds half of a surrogate pair, which is not text") from None


def _failing_fast(schema: Any) -> Any:
    """A copy of a schema in which each collection stops at its first bad item."""
    if isinstance(schema, list):
        return [_failing_fast(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: value if key == "default" else _failing_fast(value) for key, value in schema.items()}
    is_collection = schema.get("type") in ("list", "tuple", "set", "frozenset", "dict")
    return copy | {"fail_fast": True} if is_collection else copy
