"""Authorising actions, recording how they ended, and listing them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ParamSpec, TypeVar, Unpack

from cowitness.common.errors import ActionRefused, CowitnessError, InvalidInput
from cowitness.consensus.events.state import EVENTS, IN_DOUBT, SUPERSEDED
from cowitness.consensus.records.actions import Outcome, Steps
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.events import Reopening
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.declarations import over_http, verb
from cowitness.ledger.gate import related, series
from cowitness.ledger.gate.blocks import Gate, behind_gate, value_for
from cowitness.ledger.gate.conditions import CheckedConditions, Conditions, FixedConditions
from cowitness.ledger.gate.permits import GateCall, Permit
from cowitness.ledger.gate.watching import GateWatch
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.results.actions import actions_in
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import Action, Allowed, Receipt
from cowitness.ledger.retries import persistently, retry_on
from cowitness.ledger.verbs.base import Verbs

P = ParamSpec("P")
T = TypeVar("T")

OUTCOME_SECONDS = 60.0
"""For how long an outcome is sent again while the ledger is away."""


class ActionVerbs(Verbs):
    @verb
    def authorise(self, event: str, **conditions: Unpack[Conditions]) -> Permit:
        """Record that an `action` starts, and return its permit. Follow it with `finish`.

        The ledger checks the verdict and writes the authorisation in one transaction. If only
        approvals are lacking, it files the request. `Conditions` describes the arguments.

        Raises `ActionRefused`, with one of the codes in docs/gating.md.
        """
        return GateCall(self._session, event, conditions).wait().authorise()

    @verb
    def check(self, event: str, **conditions: Unpack[Conditions]) -> Allowed:
        """Ask what `authorise` would answer, and write nothing.

        Returns the claim that the action would run on. Only a permit lets it run. Raises as
        `authorise` does.
        """
        return GateCall(self._session, event, conditions).wait(write=False).check()

    @verb
    def finish(
        self,
        event: str,
        authorisation: str,
        *,
        failed: bool = False,
        unknown: bool = False,
        result: Any = None,
        by: str | None = None,
    ) -> Receipt:
        """Record how an authorised action ended.

        However it ended, it runs again only if it is idempotent or a person releases it.

        Args:
            authorisation: As the permit has it.
            failed: It failed, or was never started.
            unknown: It has ended, and nothing shows whether it worked.
            result: What came of it, as JSON.

        Returns the receipt. Raises `not-authorised` for another's action, or `already-closed`.
        """
        session = self._session

        # If the event is erased meanwhile, the second try leaves the result out.
        @retry_on(CowitnessError, "erased", "missing-content", tries=2)
        def send() -> Receipt:
            loaded, blobs = session.event(event, by), {}
            if result is not None and not loaded.state.erased:
                blobs = dict([drafting.document(session.salt(loaded), result=result)])
            submission = session.draft(
                Outcome,
                loaded.registry,
                by,
                blobs,
                event=loaded.state.event,
                authorisation=authorisation,
                result="failed" if failed else "unknown" if unknown else "done",
                content=next(iter(blobs), None),
            )
            return session.send(submission)

        return persistently(send, OUTCOME_SECONDS)

    @verb
    @over_http
    def actions(
        self,
        *,
        in_doubt: bool = False,
        superseded: bool = False,
        where: EventFilter | None = None,
        newest_first: bool = False,
        start: int = 0,
        by: str | None = None,
    ) -> Iterator[Action]:
        """List the authorised actions, by event. `since` and `until` go by each one's own time.

        Args:
            in_doubt: Only those that are running, dead or failed, and not released or closed.
            superseded: Only those whose verdict no longer stands, until a person reviews them.
        """
        list_name = IN_DOUBT if in_doubt else SUPERSEDED if superseded else EVENTS
        search = Search.of(where, newest_first, acted=True)
        for loaded, contents in self._session.events(list_name, by, start, search, short=True):
            actions = actions_in(loaded, contents)
            yield from (
                action
                for action in (reversed(actions) if newest_first else actions)
                if (action.needs_person or not in_doubt)
                and ((action.superseded and not action.reviewed) or not superseded)
                and search.covers(loaded.state.entries[action.authorisation].time)
            )


class GateVerbs(ActionVerbs):
    """The gate around a block or a function, and what a gateway asks. None is awaited."""

    def gate(self, event: str, **conditions: Unpack[Conditions]) -> Gate:
        """Return a context manager that runs its block at most once, on a standing PROCEED.

        It takes and raises what `authorise` does, and records the outcome. Raises
        `outcome-unrecorded` if the block ran and that failed.
        """
        return Gate(partial(self.gate_call, event, **conditions), self.finish)

    def gated(
        self,
        event: str | Callable[..., str],
        *,
        action: str | None = None,
        arguments: Callable[..., Any] | None = None,
        expect: Claim | Callable[..., Claim] | None = None,
        **conditions: Unpack[FixedConditions],
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Return `gate` as a decorator, for plain and async functions.

        `event`, `arguments` and `expect` may be functions; each is called with those of the call's
        arguments that it names. By default the action has the function's name, and binds all its
        arguments: JSON, dates, times, UUIDs, decimals, enums, paths or pydantic models. Raises
        `bad-record` for a generator.
        """
        CheckedConditions(conditions)

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            name = action or getattr(function, "__name__", "")
            if not name:
                raise InvalidInput("bad-record", "This callable has no name.", "Give action=.")

            def gate_for(given: dict[str, Any]) -> Gate:
                own = {key: value for key, value in given.items() if key not in ("self", "cls")}
                claim = value_for(expect, given)
                if expect is not None and claim is None:  # which would turn the check off
                    message = "A claim is a JSON object with at least one field."
                    raise InvalidInput("bad-claim", message)
                return self.gate(
                    value_for(event, given),
                    action=name,
                    arguments=value_for(arguments, given) if arguments else own,
                    expect=claim,
                    **conditions,
                )

            return behind_gate(function, gate_for)

        return decorate

    def gate_call(
        self, event: str, covered: Sequence[Steps] | None = None, **conditions: Unpack[Conditions]
    ) -> GateCall:
        """Internal. `authorise` in short steps, for a caller that may be cancelled as it waits."""
        return GateCall(self._session, event, conditions, covered=covered)

    def gate_watch(
        self,
        where: EventFilter,
        conditions: Conditions,
        arguments: Callable[[str, dict[str, Any]], dict[str, Any]],
        **seconds: float,
    ) -> GateWatch:
        """Internal. What an actor that follows verdicts must do next. `GateWatch` has the rest."""
        return GateWatch(self._session, where, conditions, arguments, **seconds)

    def check_writable(self) -> None:
        """Internal. Raise now if the ledger's rulebook or its own key would stop every write."""
        session, registry = self._session, self._session.registry()
        registry.check_writable()
        if isinstance(session.backend, LocalBackend):  # which signs the log itself
            session.signers.get(LEDGER, registry.ledger_keys[-1].key)

    def check_index(self) -> None:
        """Internal. Raise if the database's index hides entries. A server checks its own."""
        if isinstance(backend := self._session.backend, LocalBackend):
            backend.check_index()

    def next_in_series(
        self, first: str, policy: str, action: str, *, repeat: bool = True, retry: bool = False
    ) -> tuple[str, ActionRefused | None]:
        """Internal. A repeated call's event among `first`, `first`.1 and so on, and any denial."""
        return series.next_in_series(self._session, first, policy, action, repeat, retry)

    def ids_resembling(self, event: str) -> list[str]:
        """Internal. The ids of the events that may be other spellings of this one."""
        return related.ids_resembling(self._session, event)

    def denied_calls(self, prefix: str) -> Iterator[related.DeniedCall]:
        """Internal. The caller's own calls that a person denied, on events with that prefix."""
        return related.denied_calls(self._session, prefix)

    def wrote_question(self, event: str) -> bool:
        """Internal. Whether the caller, or its owner, put the event's present question."""
        loaded = self._session.event(event)
        state, name = loaded.state, self._session.name(loaded.registry, None)
        starts = [each.start.record for each in state.rounds]
        last = next(e for e in reversed(starts) if not isinstance(e, Reopening) or e.question)
        return last.by in state.with_owners(name, loaded.registry, loaded.size)
