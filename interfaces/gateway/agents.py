"""An agent's table in `cowitness.toml`, and the OIDC tokens that speak for it."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic import field_validator

from cowitness.common.network import BASE_URL, USE_HTTPS, allows_plain_http, split_base_url
from cowitness.common.settings import Section

# Any customer of a CI platform can get a token with this audience, branch or environment.
_NAMES_A_WORKLOAD = (
    "sub",
    "client_id",
    "email",
    "repository",
    "repository_id",
    "repository_owner",
    "repository_owner_id",
    "project_path",
    "project_id",
    "namespace_path",
    "namespace_id",
    "organization_slug",
    "oidc.circleci.com/project-id",
)


class Workload(Section):
    """An `oidc` table. Each claim has the values that it may have, in which `*` is a wildcard."""

    issuer: str
    audience: str
    claims: dict[str, list[str | bool | int]]

    @field_validator("issuer")
    @classmethod
    def _check_issuer(cls, issuer: str) -> str:
        if not (url := split_base_url(issuer)):
            raise ValueError(f"it takes {BASE_URL}")
        if url.scheme == "http" and not allows_plain_http(url.hostname or ""):
            raise ValueError(f"its keys would come over plain HTTP. {USE_HTTPS}")
        return issuer

    @field_validator("claims", mode="before")
    @classmethod
    def _list_values(cls, claims: object) -> object:
        if not isinstance(claims, dict):
            return claims
        listed = {name: v if isinstance(v, list) else [v] for name, v in claims.items()}
        for name, values in listed.items():
            if not values or not all(isinstance(each, str | int) for each in values):
                raise ValueError(f"{name} takes text, a whole number, a boolean or a list of them")
        naming = (listed[name] for name in _NAMES_A_WORKLOAD if name in listed)
        if not any(all(v and "*" not in str(v) for v in values) for values in naming):
            raise ValueError(
                "name the workload with no wildcard, by a claim such as sub, repository or "
                "project_path. Otherwise other customers of the issuer would match too"
            )
        return listed

    def matches(self, claims: Mapping[str, Any]) -> bool:
        """Whether a token with these verified claims is this workload's."""
        audience = claims.get("aud")
        return (
            claims.get("iss") == self.issuer
            and self.audience in (audience if isinstance(audience, list) else [audience])
            and all(
                any(_fits(claims.get(name), each) for each in values)
                for name, values in self.claims.items()
            )
        )


class Agent(Section):
    """A principal whose key the gateway holds, and who calls with a token."""

    owner: str | None = None
    teams: list[str] = []
    org: str | None = None
    oidc: Workload | None = None


def _fits(value: object, wanted: str | int) -> bool:
    if isinstance(value, str) and isinstance(wanted, str) and "*" in wanted:
        return fnmatchcase(value, wanted)
    return type(value) is type(wanted) and value == wanted
