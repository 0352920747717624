"""The verbs that open an event, join a recent one, and ask its witnesses again."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Unpack, cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import nfc, quoted
from cowitness.consensus.events import reopening
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.events import Manifest, Reopening
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.drafts import Drafts, KnownEvent
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.status import manifest_terms
from cowitness.ledger.results.views import (
    Opened,
    Terms,
)
from cowitness.ledger.session import PAGE, subject_of
from cowitness.ledger.verbs.batch import Batch, EventOptions, listed, reusable
from cowitness.ledger.verbs.events import EventVerbs


class OpeningVerbs(EventVerbs):
    """Every way to start a round of testimony."""

    @verb
    def open(
        self, event: str, witnesses: Iterable[str] = (), **options: Unpack[EventOptions]
    ) -> Opened:
        """Open an event: name who will say what happened, and the policy that decides.

        A written policy decides who may open its events, and who may be named. Opening an event
        again on the same terms is harmless.

        Args:
            event: A new id. It stays in the log for good, so put no secret in it.
            witnesses: Who is asked. Under a policy with a panel, none need be named.

        Raises `event-exists` if it is open on other terms, `unknown-policy`, `no-witnesses`,
        `not-permitted`, `wrong-panel`, `listed-twice`, `oracle-required` or `wrong-organisation`.
        """
        witnesses, options = listed(witnesses), reusable(options)
        by, question, oracles = options.get("by"), options.get("question"), options["oracles"]
        told = drafting.told_arguments(options.get("arguments"))
        asked = nfc(question) if isinstance(question, str) else None, told
        drafted: list[KnownEvent] = []

        def draft(batch: Batch, drafts: Drafts) -> None:
            batch.open(event, witnesses, **options)
            drafted.append(drafts.event(event, by))

        try:
            receipt = self._write(draft)
        except Refused as refusal:
            if refusal.code != "event-exists":
                raise
            try:
                loaded = self._session.event(event, by)
            except NotFound:
                raise refusal from None
            state, terms = loaded.state, self._terms([loaded.state], loaded.reader)[0]
            same = _has_terms(state, drafted[-1].manifest.record, bool(witnesses), bool(oracles))
            if not same or not (state.erased or (terms.question, terms.arguments) == asked):
                raise
            return Opened(**vars(terms), repeated=True)
        manifest, rules = drafted[-1].manifest.record, drafted[-1].policy
        if rules.counts_affiliations:  # it is the ledger that fixes those
            loaded = self._session.event(event, by)
            (terms,) = self._terms([loaded.state], loaded.reader)
        else:
            terms = manifest_terms(manifest, rules, receipt.index, receipt.time, *asked)
        return Opened(**vars(terms), repeated=False)

    @verb
    def join(
        self,
        key: str,
        witnesses: Iterable[str] = (),
        *,
        window: Duration,
        **options: Unpack[EventOptions],
    ) -> Opened:
        """Find a key's recent event, or open its next one.

        A void or erased event is not joined. One that is joined keeps its question and arguments.

        Args:
            key: What was noticed, like outage/db-1.
            witnesses: As for `open`.
            window: Join an event that was opened this recently.

        Raises as `open` does. `event-exists` means that the event has other terms, or that `by`
        takes no part in it.
        """
        # A key's events are KEY#1, KEY#2 and so on. Whoever finds the last too old opens the next,
        # and the log admits one manifest for an id. So agents that race arrive at the same event.
        seconds = drafting.seconds(window, "A window")
        if not seconds:
            raise InvalidInput("bad-duration", "A window must be longer than no time at all.")
        if not isinstance(key, str) or not key.strip():
            raise InvalidInput("bad-record", "A key is text, and not blank.")
        options = reusable(options)
        by, question = options.get("by"), options.pop("question", None)
        open_event = partial(self.open, witnesses=listed(witnesses), **options)
        number = self._last_number(key, 0, by)
        while True:
            last = self._session.event(f"{key}#{number}", by) if number else None
            if last and _is_current(last, seconds):
                asked, told = self._session.contents(last).asked(last.state)
                return open_event(last.state.event, question=asked, arguments=told)
            try:
                return open_event(f"{key}#{number + 1}", question=question)
            except Refused as refusal:
                if refusal.code != "event-exists":
                    raise
            # Another agent was quicker, or that event is hidden and a later one may not be.
            shown = self._shown(key, range(number + 1, number + 1 + PAGE), by)
            if not shown:
                raise Refused(
                    "event-exists",
                    f"{quoted(f'{key}#{number + 1}')} is open, and you take no part in it.",
                    hint="Have an agent that does open the key's next event, or use another key.",
                )
            number = self._last_number(key, shown[-1], by)

    @verb
    def reopen(
        self,
        event: str,
        *,
        reason: str,
        deadline: Duration | None = None,
        question: str | None = None,
        as_opener: bool = False,
        seen: str | None = None,
        by: str | None = None,
    ) -> Terms:
        """Ask an event's witnesses again, under its policy's newest version.

        Earlier testimony stays on record and stops counting. Attempts and denials stay, so nothing
        runs twice.

        The opener may reopen an event that halted for too few answers, is too old for an action, or
        whose policy changed. So may an agent in an action's `actors`, for the last two, if the
        claim meets its conditions. A person who may rule can reopen any event that is not void.

        Args:
            reason: Why the witnesses must be asked again. It is signed and kept.
            deadline: From now. By default, as long as the last.
            question: A new question. Only for a person who may rule.
            as_opener: Use only an opener's right to reopen, and never a resolver's.
            seen: The "seen" field in the JSON of the status that you read. The reopening is refused
                if the testimony, the ruling or the round has changed since.

        Raises `cannot-reopen`, `void`, `party-to-event`, `stale` or `reason-required`.
        """
        session = self._session
        loaded = session.event(event, by)
        loaded.require_whole()
        loaded.require_seen(seen)
        state, registry, salt = loaded.state, loaded.registry, session.salt(loaded)
        version = registry.version(state.policy.name, loaded.size)
        witnesses, oracles = reopening.next_speakers(state.manifest.record, version.policy)
        content, data = drafting.document(salt, reason=reason)
        asked = drafting.question(salt, question)
        timeout = state.manifest.record.timeout if deadline is None else drafting.timeout(deadline)
        submission = session.draft(
            Reopening,
            registry,
            by,
            {content: data, **asked},
            event=state.event,
            manifest=state.round.start.id,
            version=version.number,
            rulings=len(state.rulings),
            witnesses=[registry.principal(name).name for name in witnesses],
            oracles=[registry.principal(name).name for name in oracles],
            timeout=timeout,
            as_resolver=not as_opener
            and _needs_resolver(loaded, session.name(registry, by), bool(asked)),
            content=content,
            question=next(iter(asked), None),
        )
        session.send(submission)
        return self._terms([session.event(event, by).state], loaded.reader)[0]

    def _last_number(self, key: str, known: int, by: str | None) -> int:
        """Searches on from a `known` number, in steps that double and then halve."""
        step = 1
        while self._shown(key, [known + step], by):
            known, step = known + step, 2 * step
        while step := step // 2:
            if self._shown(key, [known + step], by):
                known += step
        return known

    def _shown(self, key: str, numbers: Sequence[int], by: str | None) -> list[int]:
        subjects = {subject_of(f"{key}#{number}"): number for number in numbers}
        states = self._session.read(list(subjects), by).states
        return [number for subject, number in subjects.items() if states[subject].entries]


def _is_current(loaded: LoadedEvent, seconds: float) -> bool:
    state = loaded.state
    closed = state.erased or state.is_void(loaded.registry, loaded.size)
    return not closed and cast(int, loaded.time) - state.manifest.time <= seconds * 10**6


def _has_terms(state: EventState, wanted: Manifest, witnesses: bool, oracles: bool) -> bool:
    """Whether the event was opened, or last reopened, on those terms.

    The flags say whom the caller named. A panel that it left to the policy may have changed since.
    """
    first = cast(Manifest, state.rounds[0].start.record)
    has_panel = state.rounds[0].version.policy.panel or state.policy.panel
    named = {"witnesses": witnesses, "oracles": oracles}
    left = [side for side in named if has_panel and not named[side]]
    return any(
        _terms_of(known)
        == _terms_of(wanted.model_copy(update={s: getattr(known, s) for s in left}))
        for known in (first, state.manifest.record)
    )


def _terms_of(manifest: Manifest) -> tuple[Any, ...]:
    sets = (manifest.witnesses, manifest.oracles, manifest.orgs)
    return (manifest.policy, manifest.timeout, manifest.labels, *map(sorted, sets))


def _needs_resolver(loaded: LoadedEvent, name: str, new_question: bool) -> bool:
    """Whether to sign as a resolver, which costs a person the right to act on the event."""
    if not loaded.registry.principal(name).holds("resolver"):
        return False
    values, time = loaded.values(Contents({})), loaded.time or 0
    try:
        reopening.check_opener(loaded.state, name, values, time, loaded.registry, loaded.size)
    except Refused:
        return True
    return new_question
