"""Makes a FastAPI route of each binding."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from inspect import Parameter, Signature, getdoc
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Body, Header, Path, Query, Response
from pydantic import BaseModel
from pydantic_core import to_json

from testyard.access.idempotency import caller_key, once
from testyard.api.binding import PREFIX, Binding
from testyard.api.bodies import ScreenedRoute
from testyard.api.dependencies import CurrentActor, CurrentYard
from testyard.api.table import all_bindings
from testyard.core.actor import Actor
from testyard.core.yard import Yard

# An action may wait for a git host or a forge. In the threads that all else shares, it would stall them.
ACTIONS_AT_A_TIME = 500

IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A repeat with the same key gets the first reply"),
]


def bound_routes() -> APIRouter:
    router, actions = APIRouter(prefix=PREFIX, route_class=ScreenedRoute), CapacityLimiter(ACTIONS_AT_A_TIME)
    for binding in all_bindings():
        router.add_api_route(
            binding.path,
            _endpoint(binding, actions if binding.method == "POST" else None),
            methods=[binding.method],
            name=binding.use_case.__name__,
            description=getdoc(binding.use_case),
            response_model=binding.types["return"],
            tags=[binding.path.split("/")[1]],
        )
    return router


def encode(result: object) -> str:
    return to_json(result, inf_nan_mode="strings").decode()


def _endpoint(binding: Binding, threads: CapacityLimiter | None) -> Callable[..., Awaitable[Response]]:
    async def endpoint(**arguments: Any) -> Response:
        return await to_thread.run_sync(partial(answer, **arguments), limiter=threads)

    def answer(
        yard: Yard,
        actor: Actor,
        given: BaseModel | None = None,
        idempotency_key: str | None = None,
        **path: Any,
    ) -> Response:
        fields = dict(binding.model() if given is None else given)
        if binding.takes_key:
            fields["key"] = fields["key"] or idempotency_key

        def perform() -> str:
            return encode(binding.use_case(yard, actor, **path, **binding.gather(fields)))

        if idempotency_key is None:
            return Response(perform(), media_type="application/json")
        reply = once(
            yard,
            caller_key(actor, idempotency_key),
            to_json([binding.path, path, fields]),
            perform,
            secret=binding.returns_secret,
            harmless_to_repeat=binding.takes_key,
        )
        return Response(reply, media_type="application/json")

    endpoint.__signature__ = Signature(list(_parameters(binding)))  # type: ignore[attr-defined]
    return endpoint


def _parameters(binding: Binding) -> Iterator[Parameter]:
    def parameter(name: str, kind: Any, *, required: bool = True) -> Parameter:
        return Parameter(
            name, Parameter.KEYWORD_ONLY, annotation=kind, default=Parameter.empty if required else None
        )

    yield parameter("yard", CurrentYard)
    yield parameter("actor", CurrentActor)
    for name in binding.in_path:
        yield parameter(name, Annotated[binding.types[name], Path()])
    if binding.method == "GET":
        yield parameter("given", Annotated[binding.model, Query()])
    else:
        needs_body = any(field.is_required() for field in binding.model.model_fields.values())
        yield parameter("given", Annotated[binding.model, Body()], required=needs_body)
        yield parameter("idempotency_key", IdempotencyKey, required=False)
