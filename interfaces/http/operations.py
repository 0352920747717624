"""The health and metrics routes, for load balancers and monitoring."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from cowitness.common.errors import CowitnessError
from cowitness.interfaces.http.service import Served

router = APIRouter(tags=["Operate"])


class Health(BaseModel):
    entries: int


@router.get("/health")
async def health(service: Served) -> Health:
    """Succeeds if in three seconds the database gives a signed checkpoint and a turn to write."""
    return Health(entries=await service.health.size())


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(service: Served) -> Response:
    """In Prometheus's text format."""
    try:
        service.metrics.entries.set(await service.health.size())
        service.metrics.database_up.set(1)
    except CowitnessError:
        service.metrics.database_up.set(0)
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
