"""Listing events, reading one, and ruling on it."""

from typing import Any, Literal

from cowitness.consensus import ConsensusVerdict
from cowitness.consensus.events.state import EVENTS, FAILING, HALTED
from cowitness.consensus.format.model import Digest
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.records.actions import Refusal
from cowitness.interfaces.console.calls.actions import action_rows, denial_rows, request_rows
from cowitness.interfaces.console.calls.base import Calls, Json, filter_in
from cowitness.interfaces.console.comparison import Comparison
from cowitness.interfaces.console.differences import leaves
from cowitness.interfaces.console.outlook import left_open, outlook
from cowitness.interfaces.console.signers import why_not_reopen, why_not_resolve
from cowitness.ledger import Refused, Status
from cowitness.ledger.claims.drafting import normal_claim
from cowitness.ledger.gate.conditions import required_claim
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.explain import steps_of
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import Search
from cowitness.ledger.results.status import status_of
from cowitness.ledger.verbs.disputes import send_ruling
from cowitness.signing.canonical import parse_json

_OF_A_ROUND = ("recollection", "attestation", "failure", "finding", "resolution")
_LISTS = {"disputes": HALTED, "failed": FAILING, "all": EVENTS}


class EventCalls(Calls):
    def events(
        self,
        show: Literal["disputes", "failed", "all"] = "disputes",
        start: str = "0",
        **filters: str,
    ) -> Json:
        def rows_of(loaded: LoadedEvent, contents: Contents) -> list[Json]:
            status = status_of(loaded, contents)
            return [] if status.closed and show == "disputes" else [_summary(status)]

        search = Search(filter_in(filters), newest_first=True)
        return self._page(_LISTS[show], search, start, rows_of)

    def event(self, event: str, compare: Literal["yes", "no"] = "no") -> Json:
        """All its parts are of one reading. The comparison reads files, so it is asked for."""
        loaded, contents = self._read(event)
        status, steps = status_of(loaded, contents), steps_of(loaded, contents)
        comparison, resolvers = None, loaded.state.policy.resolvers
        began = loaded.state.round.start.index
        if compare == "yes":
            compared = Comparison(
                status, [e for e in steps if (e.index or 0) >= began], loaded.state.policy
            )
            comparison = compared.to_json(lambda digest: self.evidence(status.event, digest))
        return {
            "status": status.to_json(),
            "steps": [
                step.to_json()
                | {"set_aside": step.kind in _OF_A_ROUND and (step.index or 0) < began}
                for step in steps
            ],
            "terms": {
                "newest_version": loaded.registry.version(status.policy, loaded.size).number,
                "resolvers": None if resolvers is None else names_in(resolvers),
                "teams": teams_in(resolvers),
            },
            "reopenable": not (status.closed or why_not_reopen(loaded, contents, self._name)),
            "denials": denial_rows(loaded, contents, self._name),
            "barred": why_not_resolve(loaded, self._name, ruling=True),
            "actions": action_rows(loaded, status.actions, self._name),
            "requests": request_rows(loaded, contents, status.requests, self._name),
            "comparison": comparison,
        }

    def evidence(self, event: str, digest: str) -> bytes:
        return self._ledger.evidence(event, digest, by=self._name)

    def witnesses(self, **filters: str) -> Json:
        records = self._ledger.witnesses(where=filter_in(filters), by=self._name)
        return {"items": [record.to_json() for record in records], "next": None}

    def preview(self, event: str, claim: str | None = None, accept: str | None = None) -> Json:
        """What a ruling would put in force, and which actions that would let start."""
        loaded, contents = self._read(event)
        status, policy = status_of(loaded, contents), loaded.state.policy
        said = {
            each.statement: each.claim
            for speaker in (*status.witnesses, *status.oracles)
            for each in speaker.statements
            if each.claim and each.standing != "amended"
        }
        if claim is not None:
            ruled = normal_claim(required_claim(parse_json(claim)), policy)[0]
        elif (ruled := said.get(accept or "", {})) == {}:
            raise Refused("stale", "That claim no longer stands.", "Read the event again.")
        # A closed form refuses a wrong field itself.
        known = [_paths(each) for each in said.values() if not policy.form.closed]
        paths = _paths(ruled) if known and claim is not None else None
        refused = (each.record for each in loaded.state.entries.values())
        unsettled = left_open(loaded, accept)
        return {
            "claim": ruled,
            "left_open": unsettled,
            "dropped": sorted(_dropped(known, paths)) if paths else [],
            "added": sorted(paths.difference(*known)) if paths else [],
            "listed": None if unsettled else outlook(loaded, contents, ruled),
            "refused": sorted({each.action for each in refused if isinstance(each, Refusal)}),
        }

    def resolve(
        self,
        event: str,
        seen: Digest,
        reason: str,
        accept: str | None = None,
        claim: str | None = None,
        void: bool = False,
        replaces: int | None = None,
        other_fields: bool = False,
    ) -> Json:
        """`claim` is the text as typed: a browser's parser would round numbers and drop keys.

        `replaces` is the entry of the ruling that the person means to overrule, and `other_fields`
        their word that the claim is meant to have other fields than the witnesses' claims.
        """
        if claim is not None and not other_fields:
            preview = self.preview(event, claim)
            if preview["dropped"] or preview["added"]:
                message = "The claim has other fields than the witnesses gave."
                raise Refused("other-fields", message, "Correct it, or confirm that you mean it.")
        loaded = self._session.event(event, self._name)
        standing = loaded.state.ruling(loaded.registry, loaded.size)
        if replaces not in (None, standing and standing.index):
            raise Refused("stale", "The ruling changed since you read it.", "Read it again.")
        return send_ruling(
            self._session,
            loaded,
            reason=reason,
            accept=accept,
            claim=None if claim is None else required_claim(parse_json(claim)),
            void=void,
            replace=replaces is not None,
            seen=seen,
            by=self._name,
        ).to_json()

    def reopen(
        self,
        event: str,
        seen: Digest,
        number: int,
        ruling: int | None,
        reason: str,
        question: str | None = None,
    ) -> Json:
        """`seen`, the round's `number` and the entry of the `ruling` are as they were shown."""
        status = self._ledger.status(event, by=self._name)
        now = (status.seen, status.round, status.ruling and status.ruling.index)
        if now != (seen, number, ruling):
            raise Refused("stale", "The event changed since you read it.", "Read it again.")
        self._ledger.reopen(event, reason=reason, question=question, by=self._name)
        return {"index": self._session.event(event, self._name).state.rounds[number].start.index}

    def _read(self, event: str) -> tuple[LoadedEvent, Contents]:
        loaded = self._session.event(event.strip(), self._name)
        loaded.require_whole()
        return loaded, self._session.contents(loaded)


def _summary(status: Status) -> Json:
    is_dispute = status.verdict is ConsensusVerdict.DIVERGENCE_ESCALATED
    contested = [name for name in status.undecided if name in status.differing_fields]
    return {
        "event": status.event,
        "index": status.index,
        "opened": status.opened.isoformat(),
        "directive": status.directive,
        "fields": (contested or status.differing_fields) if is_dispute else [],
        "held_up": status.held_up,
        "failed": status.failed,
        "half_ruled": any(each.current for each in status.unfinished_rulings),
    }


def _paths(claim: Json) -> set[str]:
    """A list counts as one field, however long it is."""
    return {path.removeprefix(".") for path, _ in leaves("", {0: _without_lists(claim)})}


def _without_lists(value: Any) -> Any:
    return {key: _without_lists(each) for key, each in value.items()} if type(value) is dict else 0


def _dropped(known: list[set[str]], paths: set[str]) -> set[str]:
    """Nothing, if some witness gave just these fields."""
    return set() if paths in known else set.union(*known) - paths
