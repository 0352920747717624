"""Builds the server's ASGI application from its routers and its limits."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema
from starlette.types import ASGIApp

from cowitness.interfaces.http import (
    log,
    memory,
    operations,
    problems,
    reads,
    statements,
    stream,
    subjects,
)
from cowitness.interfaces.http.admission import Admission, Limits
from cowitness.interfaces.http.service import Service
from cowitness.ledger.remote.messages import Acknowledgements, Problem

ROUTERS = [
    subjects.router,
    reads.router,
    memory.router,
    stream.router,
    log.router,
    operations.router,
]


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["paths"][statements.PATH] = {"post": statements.OPERATION}
        _, schemas = models_json_schema(
            [(Acknowledgements, "serialization"), (Problem, "validation")],
            ref_template="#/components/schemas/{model}",
        )
        document["components"]["schemas"].update(schemas["$defs"])
        return document


def build_app(service: Service, limits: Limits) -> ASGIApp:
    app = _App(
        title="cowitness",
        summary="A signed consensus ledger for events that AI agents witness",
        version="1",
        openapi_url="/v1/openapi.json",
        docs_url=None,  # both pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        responses=problems.DESCRIBED,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: service.running(),
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router, prefix="/v1")
    problems.install(app)
    return Admission(statements.Statements(app, service.commits), limits, service.metrics)
