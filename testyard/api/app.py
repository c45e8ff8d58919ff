"""The API as an ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI

from testyard.api import files, monitoring, progress, runner, webhooks
from testyard.api.dependencies import RateLimit
from testyard.api.problems import Problem, explain_errors
from testyard.api.routes import bound_routes
from testyard.core.yard import Yard

MAX_BODY_BYTES = 8_000_000
MAX_RUNNER_BODY_BYTES = 40_000_000  # an agent's ending carries its patch
MAX_WEBHOOK_BODY_BYTES = 27_000_000  # the forges send up to 25 MiB


def create_app(yard: Yard) -> FastAPI:
    app = FastAPI(
        title="Testyard",
        version=version("testyard"),
        max_body_size=MAX_BODY_BYTES,
        redoc_url=None,
        responses={"4XX": {"model": Problem, "description": "Refused"}},
    )
    app.state.yard = yard
    app.state.rate_limit = RateLimit(yard.settings.access.requests_per_minute)
    explain_errors(app)
    monitoring.time_requests(app)
    for router in (bound_routes(), files.router, progress.router, monitoring.router):
        app.include_router(router)
    app.include_router(runner.router, max_body_size=MAX_RUNNER_BODY_BYTES)
    app.include_router(webhooks.router, max_body_size=MAX_WEBHOOK_BODY_BYTES)
    return app
