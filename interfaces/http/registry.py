"""Routes that give principals and policies as JSON, for clients that take the server's word."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from cowitness.common.text import fold
from cowitness.interfaces.http.events import plain
from cowitness.interfaces.http.service import Reader, Served
from cowitness.ledger.results.views import PrincipalInfo
from cowitness.ledger.verbs.base import session_of

router = APIRouter(tags=["Read as JSON"])

PolicyName = Annotated[str, Query(max_length=1000)]
Version = Annotated[int | None, Query(ge=1, description="Default: the newest.")]


class Principals(BaseModel):
    items: list[PrincipalInfo]


class PolicyVersion(BaseModel):
    """`toml` is the policy as `cowitness policy add` reads it."""

    name: str
    version: int
    digest: str
    toml: str


@router.get("/principals", response_model=Principals)
def principals(service: Served, reader: Reader) -> Response:
    """Everyone who was ever enrolled, with their roles, teams and owner."""
    return plain({"items": [each.to_json() for each in service.ledger.principals(by=reader)]})


@router.get("/policy")
def policy(
    service: Served, reader: Reader, policy: PolicyName, version: Version = None
) -> PolicyVersion:
    """One version of a policy. Versions are numbered from 1, without gaps."""
    found = session_of(service.ledger).registry(reader).numbered(policy, version)
    terms = found.policy
    return PolicyVersion(
        name=terms.name, version=found.number, digest=terms.digest, toml=terms.to_toml()
    )


@router.get("/form")
def form(
    service: Served, reader: Reader, policy: PolicyName, version: Version = None
) -> dict[str, Any]:
    """A policy's form, as a JSON Schema for a claim. A witness of its panel gets its own fields."""
    found = service.ledger.policy(policy, version=version, by=reader)
    is_witness = fold(reader) in map(fold, found.panel or ())
    return found.form.for_witness(reader if is_witness else None).schema()
