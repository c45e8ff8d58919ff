"""Health checks and Prometheus metrics."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Histogram, Metric, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from testyard.api.dependencies import CurrentActor, CurrentYard
from testyard.monitoring.gauges import Gauge, read_gauges

router = APIRouter(tags=["monitoring"])


@router.get("/healthz")
async def alive() -> str:
    """The process answers. Needs no token."""
    return "ok"


@router.get("/readyz")
def ready(yard: CurrentYard) -> str:
    """The store answers too. Needs no token."""
    yard.store.now()
    return "ok"


@router.get("/metrics", response_class=Response)
def metrics(request: Request, yard: CurrentYard, actor: CurrentActor) -> Response:
    """In Prometheus's text format, for a viewer of every project."""
    scrape = _Scrape(read_gauges(yard, actor), request.app.state.request_seconds)
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_LATEST)


def time_requests(app: FastAPI) -> None:
    app.state.request_seconds = Histogram(
        "testyard_request_seconds", "Until the reply began", ["route", "status"], registry=None
    )
    app.add_middleware(_Timed, app.state.request_seconds)


@dataclass
class _Scrape:
    gauges: list[Gauge]
    requests: Histogram

    def collect(self) -> Iterator[Metric]:
        for gauge in self.gauges:
            metric = Metric(f"testyard_{gauge.name}", gauge.meaning, "gauge")
            for sample in gauge.samples:
                metric.add_sample(metric.name, sample.labels, sample.value)
            yield metric
        yield from self.requests.collect()


@dataclass
class _Timed:
    app: ASGIApp
    seconds: Histogram

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def observe(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "unknown")  # paths would be labels without end
                self.seconds.labels(route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self.app(scope, receive, observe)
