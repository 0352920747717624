"""Reads `cowitness.toml`. Each table is read by the code that uses it, and no secret is read."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainValidator

from cowitness.common.environment import environment
from cowitness.common.errors import CowitnessError
from cowitness.common.network import BASE_URL, split_base_url
from cowitness.common.places import DEFAULT_KEYRING, DEFAULT_LEDGER, is_folder, locate
from cowitness.common.settings import (
    Secret,
    Section,
    Surroundings,
    bad_config,
    read_text,
    require_known,
)
from cowitness.common.text import fold, quoted
from cowitness.common.toml import read_toml
from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.format.model import Name
from cowitness.consensus.policy import BUILT_IN
from cowitness.consensus.records.admin import Role
from cowitness.gateway.rules import SETTINGS, Rules
from cowitness.gateway.sources import Source
from cowitness.gateway.upstreams import Upstream
from cowitness.interfaces.actors.settings import Actor
from cowitness.interfaces.deployment.mistakes import mistake_at, spelled_as
from cowitness.interfaces.deployment.references import check_references
from cowitness.interfaces.gateway.agents import Agent
from cowitness.interfaces.notify.alerts import AlertSettings
from cowitness.interfaces.notify.config import DestinationSettings
from cowitness.signing.keyfiles import parse_public_key
from cowitness.signing.keys import PublicKey
from cowitness.signing.passkeys import site_of


def _public_key(text: object) -> PublicKey:
    if isinstance(text, str) and "PRIVATE KEY" not in text:
        with suppress(CowitnessError):
            return parse_public_key(text.encode(), None, "key")
    raise ValueError("it takes a public Ed25519 key, from `cowitness key new` or ssh-keygen")


def _base_url(url: str) -> str:
    if not split_base_url(url):
        raise ValueError(f"it takes {BASE_URL}")
    return url.rstrip("/")


class Tls(Section):
    """A PEM chain, and its key unless the same file holds it."""

    cert: str
    key: str | None = None


class Settings(Section):
    """What stands above the first table."""

    url: Annotated[str, AfterValidator(_base_url)] = "http://localhost:8462"
    ledger: Secret | None = None
    listen: str | None = None
    tls: Tls | None = None
    proxies: list[str] = []
    cosigners: str | None = None

    @property
    def console(self) -> str | None:
        """Where the console is hosted: at `url`, if passkeys work there."""
        with suppress(CowitnessError):
            return self.url if site_of(self.url) else None
        return None


class _Enrolled(Section):
    org: Name | None = None
    key: Annotated[PublicKey, PlainValidator(_public_key)] | None = None


class Person(_Enrolled):
    """A line of `[people]`."""

    roles: Annotated[list[Role], Field(min_length=1)] = ["resolver"]
    teams: list[Name] = []


class EnrolledSource(Source, _Enrolled):
    """A witness, oracle or verifier: where it gets its answers, and how it is enrolled."""

    group: Name | None = None
    owner: Name | None = None


class EnrolledActor(Actor, _Enrolled):
    """An actor: what it runs, and how it is enrolled."""

    teams: list[Name] = []
    owner: Name | None = None


class _ServerExtras(Section):
    agents: list[str] | None = None
    secret: Secret = Secret()


@dataclass(frozen=True)
class ServerSettings:
    """`[servers.NAME]`. `agents` are those who may call it, spelled as under `[agents]`."""

    upstream: Upstream
    rules: Rules = field(compare=False)
    agents: list[str]
    rules_as_written: dict[str, Any] = field(repr=False)
    """What a comparison goes by."""


_READERS: dict[str, type[Section] | None] = {
    "people": Person,
    "agents": Agent,
    "witnesses": EnrolledSource,
    "oracles": EnrolledSource,
    "verifiers": EnrolledSource,
    "policies": None,
    "servers": None,
    "alerts": AlertSettings,
    "actors": EnrolledActor,
    "notify": DestinationSettings,
}
_IN_A_URL = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)


@dataclass(frozen=True)
class Deployment:
    """A file without a mistake, as far as that can be told without the ledger."""

    path: Path
    settings: Settings
    surroundings: Surroundings = field(compare=False)
    people: Mapping[str, Person]
    agents: Mapping[str, Agent]
    witnesses: Mapping[str, EnrolledSource]
    oracles: Mapping[str, EnrolledSource]
    verifiers: Mapping[str, EnrolledSource]
    policies: Mapping[str, ConsensusPolicy]
    servers: Mapping[str, ServerSettings]
    alerts: Mapping[str, AlertSettings]
    actors: Mapping[str, EnrolledActor]
    notify: Mapping[str, DestinationSettings]

    @classmethod
    def read(cls, path: Path, surroundings: Surroundings | None = None) -> Self:
        """Raises `bad-config` with the mistake's place, or `too-large`.

        Given an earlier version's `surroundings`, what is a secret in either is one in both.
        """
        try:
            document = read_toml(read_text(path))
        except ValueError as error:
            raise bad_config("", f"{quoted(path, 200)} is not TOML: {error}") from None
        if not document:  # as it is for a moment while an editor saves it
            raise bad_config("", f"{quoted(path, 200)} is empty")
        require_known(document, [*Settings.model_fields, *_READERS])
        inherited = environment((), ledger_on_postgres=True)
        surroundings = surroundings or Surroundings(path.absolute().parent, inherited)
        for name in _variables_in(document):
            surroundings.environment.pop(name, None)
        sections: dict[str, Any] = {}
        for name in _READERS:
            sections[name] = _section(name, document.pop(name, {}), sections, surroundings)
        deployment = cls(path, Settings.read(document, ""), surroundings, **sections)
        check_references(deployment)
        return deployment

    @property
    def upstreams(self) -> dict[str, Upstream]:
        return {n: each.upstream for n, each in self.servers.items() if not each.upstream.is_hook}

    def hook_rules(self, agent: str) -> list[str]:
        """The names of the servers' tables that are for that agent's hook. It may have one."""
        return [n for n, e in self.servers.items() if e.upstream.is_hook and agent in e.agents]

    def policy(self, name: str) -> ConsensusPolicy:
        """One of the file's, or a built-in one. Raises ValueError."""
        policies = {**BUILT_IN, **self.policies}
        return policies[spelled_as(name, policies, "policies")]

    def locate(self, location: str | None, keys: Path | None) -> tuple[str, Path]:
        """The ledger and its keyring. The flags and their variables come before the file."""
        folder, named = self.surroundings.folder, self.settings.ledger
        if not (where := location or os.environ.get("COWITNESS_LEDGER")):
            with mistake_at("ledger"):
                where = self.surroundings.reveal(named) if named else DEFAULT_LEDGER
            if is_folder(where):
                where = str(folder / os.path.expanduser(where))  # noqa: PTH111 (never raises)
        beside = None if is_folder(where) else folder / DEFAULT_KEYRING
        return locate(where, keys or os.environ.get("COWITNESS_KEYS") or beside)


def _policy(name: str, table: dict[str, Any]) -> ConsensusPolicy:
    if "name" in table:
        raise ValueError("name: leave it out, since the table's heading names the policy")
    if fold(name) in BUILT_IN:
        raise ValueError("that is a built-in policy's name")
    return ConsensusPolicy(name=name, **table)


def _server(
    table: dict[str, Any], agents: Collection[str], surroundings: Surroundings
) -> ServerSettings:
    def take(names: Collection[str]) -> dict[str, Any]:
        return {name: table.pop(name) for name in names if name in table}

    require_known(table, [*Upstream.model_fields, *SETTINGS, *_ServerExtras.model_fields])
    upstream = Upstream.read(take(Upstream.model_fields), "")
    extras = _ServerExtras.read(take(_ServerExtras.model_fields), "")
    secret = cache(lambda: surroundings.reveal(extras.secret))
    rules = Rules.of(table, opens=True)._replace(secret=secret)
    if not upstream.is_hook:
        rules.require_no_facts()
    with mistake_at("agents"):
        listed = agents if extras.agents is None else extras.agents
        allowed = [spelled_as(each, agents, "agents") for each in listed]
    return ServerSettings(upstream, rules, allowed, table | {"secret": extras.secret})


def _section(
    section: str, tables: object, earlier: Mapping[str, Any], surroundings: Surroundings
) -> dict[str, Any]:
    """Reads each table of one section, such as `witnesses`."""
    if not isinstance(tables, dict):
        raise bad_config(section, f"write each as [{section}.NAME], in single brackets")
    read: dict[str, Any] = {}
    folded = Counter(map(fold, tables))
    for name, table in tables.items():
        with mistake_at(f"{section}.{name}"):
            if not isinstance(table, dict) and name in Settings.model_fields:
                raise ValueError("move that setting above the first [table]")
            if not isinstance(table, dict):
                raise ValueError("it takes a table, which may be empty: {}")
            if folded[fold(name)] > 1:
                raise ValueError("it is listed twice; case is ignored")
            if section in ("servers", "alerts") and not _IN_A_URL.fullmatch(name):
                raise ValueError("its name goes in a URL, so use letters, digits, - and _")
            if model := _READERS[section]:
                read[name] = model.read(table, "")
            elif section == "policies":
                read[name] = _policy(name, table)
            else:
                read[name] = _server(table, earlier["agents"], surroundings)
    return read


def _variables_in(document: dict[str, Any]) -> Iterator[str]:
    """The variables that `{ env = "NAME" }` names, at any depth, and those that a `model` reads."""
    unread: list[Any] = [document]
    while unread:
        match unread.pop():
            case {"env": str(name), **more} if not more:
                yield name
            case dict(table):
                if "model" in table:
                    yield from (name for name in os.environ if name.endswith("_API_KEY"))
                unread += table.values()
            case list(items):
                unread += items
