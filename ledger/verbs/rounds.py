"""Asking an event's witnesses again."""

from cowitness.common.errors import Refused
from cowitness.consensus.events import reopening
from cowitness.consensus.records.events import Reopening
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Terms
from cowitness.ledger.verbs.events import Events


class Rounds(Events):
    @verb
    def reopen(
        self,
        event: str,
        *,
        reason: str,
        deadline: Duration | None = None,
        question: str | None = None,
        as_opener: bool = False,
        by: str | None = None,
    ) -> Terms:
        """Ask an event's witnesses again, under its policy's newest version.

        Earlier testimony stays on record and stops counting. Attempts and denials stay, so nothing
        runs twice.

        The opener may reopen an event that halted for too few answers, is too old for an action, or
        whose policy changed. A person who may rule on it can reopen any event that is not void.

        Args:
            reason: Why the witnesses must be asked again. It is signed and kept.
            deadline: From now. By default, as long as the last.
            question: A new question. Only for a person who may rule.
            as_opener: Use only an opener's right to reopen, and never a resolver's.

        Raises `cannot-reopen`, `void`, `party-to-event`, `stale` or `reason-required`.
        """
        session = self._session
        loaded = session.event(event, by)
        loaded.require_whole()
        state, registry, salt = loaded.state, loaded.registry, session.salt(loaded)
        version = registry.version(state.policy.name, loaded.size)
        witnesses, oracles = reopening.next_speakers(state, version.policy)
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
