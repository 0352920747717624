"""When an action may start, end and be released (invariant 10)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cowitness.consensus import limits
from cowitness.consensus.attempts import Attempt
from cowitness.consensus.decision import REASONS
from cowitness.consensus.entries import Entry
from cowitness.consensus.files import Files
from cowitness.consensus.hearing import Hearing
from cowitness.consensus.memory.memories import MemoryFile, memory_of
from cowitness.consensus.records.actions import Authorisation, Outcome, Refusal, Release
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.registry import Registry
from cowitness.signing.errors import ActionRefused, Refused
from cowitness.signing.text import fold, quoted

if TYPE_CHECKING:
    from cowitness.consensus.dossier import Dossier


def check_authorisation(dossier: Dossier, entry: Entry[Authorisation], files: Files) -> None:
    """What this raises as `ActionRefused` goes on record as a refusal."""
    check_actor(dossier, entry.record.by, files.registry)
    check_grounds(dossier, entry, files.registry)
    _check_cleared_after_loss(dossier, entry.record, files.registry)
    actor = files.registry.principal(entry.record.by)
    for name in entry.record.memories:
        memory = memory_of(files, name)
        if not memory.is_open_to(actor, files):
            raise _unsound(name, f"is not one that {quoted(actor.name)} may read")
        check_memory(memory, files.registry, entry.index)


def check_memory(memory: MemoryFile, registry: Registry, size: int) -> None:
    if doubt := memory.doubt(registry, size):
        raise _unsound(memory.id, doubt)


def check_grounds(dossier: Dossier, entry: Entry[Authorisation], registry: Registry) -> None:
    """The part that rests on the event's own entries, which the actor can check for itself."""
    request = entry.record
    if dossier.erased:
        raise ActionRefused("erased", f"The content of {quoted(dossier.event)} was erased.")
    if dossier.is_blind_to(request.by):
        raise ActionRefused("blind", "A witness of a blind event speaks first.", "Attest first.")
    if fold(request.policy) != fold(dossier.policy.name):
        raise ActionRefused(
            "wrong-policy",
            f"{quoted(dossier.event)} is under the policy {quoted(dossier.policy.name)}, "
            f"not {quoted(request.policy)}.",
            hint="Open a new event under the policy that this action needs.",
        )
    if last := dossier.held.get(fold(request.action)):
        _check_repeat(last, request)
    elif _release_is_void(dossier, request.action, registry, entry.index):
        raise ActionRefused(
            "release-revoked",
            f"{quoted(request.action)} was released with a key that is now revoked.",
            hint="A person checks, and then uses: cowitness release",
        )
    if request.recollection is None:
        _check_verdict(dossier, request)
    else:
        _check_own_recollection(dossier, request, dossier.hearing(registry, entry.index))
    if len(dossier.attempts) >= limits.AUTHORISATIONS:
        raise ActionRefused("too-many", f"An event allows {limits.AUTHORISATIONS} authorisations.")


def check_actor(dossier: Dossier, name: str, registry: Registry) -> None:
    registry.require(name, "witness" if _acts_as_witness(dossier, name, registry) else "actor")


def refusal(dossier: Dossier, request: Authorisation, cause: str) -> Refusal | None:
    """The record of a refused request: one for each actor, action and cause."""
    record = Refusal(
        origin=request.origin,
        by=LEDGER,
        event=request.event,
        actor=request.by,
        action=request.action,
        cause=cause,
    )
    return record if is_new_refusal(dossier, record) else None


def is_new_refusal(dossier: Dossier, record: Refusal) -> bool:
    known = (record.actor, fold(record.action), record.cause) in dossier.refusals
    return not known and len(dossier.refusals) < limits.REFUSALS


def check_outcome(dossier: Dossier, outcome: Outcome) -> None:
    attempt = dossier.attempts.get(outcome.authorisation)
    if attempt is None or attempt.authorisation.record.by != outcome.by:
        raise Refused("not-authorised", f"{quoted(outcome.by)} holds no such authorisation.")
    if attempt.outcome:
        raise Refused(
            "already-closed", f"The action was closed as {attempt.outcome.record.result}."
        )
    if dossier.erased and outcome.content:
        raise Refused("erased", "An erased event takes an outcome, but no content with it.")


def check_release(dossier: Dossier, entry: Entry[Release], registry: Registry) -> None:
    release = entry.record
    held, outcome = dossier.holder(release.action)
    if (release.authorisation, release.outcome) != (held, outcome):
        raise Refused("stale", f"{quoted(release.action)} changed meanwhile.", "Read the status.")
    void = _release_is_void(dossier, release.action, registry, entry.index)
    if not (held or void or _may_be_lost(dossier, release.action, registry)):
        raise Refused("nothing-to-release", f"No one holds the action {quoted(release.action)}.")


def _acts_as_witness(dossier: Dossier, name: str, registry: Registry) -> bool:
    return name in dossier.manifest.record.witnesses and registry.principal(name).holds("witness")


def _release_is_void(dossier: Dossier, action: str, registry: Registry, size: int) -> bool:
    release = dossier.released.get(fold(action))
    return release is not None and registry.discounts(release, size)


def _check_repeat(last: Attempt, request: Authorisation) -> None:
    first = last.authorisation.record
    who = f"{quoted(request.action)} was authorised for {quoted(first.by)}"
    where = f"at entry {last.authorisation.index}"
    if last.state == "done":
        raise ActionRefused("already-done", f"{who} {where}, and is done.")
    if not (first.idempotent and request.idempotent):
        how = "failed" if last.outcome else "is running or in doubt"
        raise ActionRefused(
            "already-failed" if last.outcome else "in-doubt",
            f"{who} {where}, and {how}.",
            hint="It runs again only after a person has checked, and used: cowitness release",
        )
    if (first.content, first.claim) != (request.content, request.claim) and request.claim:
        raise ActionRefused(
            "changed-arguments",
            f"{who} {where} with other arguments or on another claim.",
            hint="An idempotent action repeats only unchanged; otherwise a person releases it.",
        )


def _check_verdict(dossier: Dossier, request: Authorisation) -> None:
    event, receipt = quoted(dossier.event), dossier.receipt
    if receipt is None or dossier.verdict is ConsensusVerdict.PENDING:
        raise ActionRefused("pending", f"{event} has no verdict yet.", "Wait for one.")
    if not dossier.verdict.proceeds:
        raise ActionRefused(
            "halted",
            f"{event} is halted ({dossier.verdict}): {REASONS[receipt.record.reason or '']}.",
            hint="A person decides; see: cowitness disputes",
        )
    single = dossier.verdict is ConsensusVerdict.SINGLE_WITNESS
    if single and not (request.allow_single or dossier.policy.allow_single):
        raise ActionRefused(
            "single-witness",
            f"The verdict on {event} rests on one witness.",
            hint="If that is enough, allow it in the policy or with --allow-single.",
        )
    if request.receipt != receipt.id:
        raise ActionRefused("stale", f"The verdict on {event} changed meanwhile.", "Try again.")
    if request.claim != receipt.record.claim:
        raise _divergent(f"The reconciled claim of {event} is not the one you expect.")


def _check_own_recollection(dossier: Dossier, request: Authorisation, hearing: Hearing) -> None:
    if request.scope == "shared" or request.receipt is not None:
        raise ActionRefused("needs-verdict", "Only a local or reversible action needs no verdict.")
    if hearing.ruling and not hearing.ruling.fields:
        raise ActionRefused("halted", f"{quoted(dossier.event)} was ruled void.")
    own = hearing.witnesses.get(request.by)
    if own is None or not own.fields or all(w.id != request.recollection for w in own.words):
        raise ActionRefused("stale", "That is not the actor's standing recollection.", "Try again.")
    if request.claim != own.ballot:
        raise _divergent("Your own recollection is not the claim you expect.")


def _check_cleared_after_loss(dossier: Dossier, request: Authorisation, registry: Registry) -> None:
    if _may_be_lost(dossier, request.action, registry):
        raise ActionRefused(
            "maybe-ran",
            f"The ledger lost entries after {quoted(dossier.event)} was opened, "
            f"so {quoted(request.action)} may have run.",
            hint="A person checks, and then uses: cowitness release",
        )


def _may_be_lost(dossier: Dossier, action: str, registry: Registry) -> bool:
    return dossier.released.get(fold(action), dossier.manifest).index < registry.succeeded_at


def _unsound(memory: str, why: str) -> ActionRefused:
    """One code for every cause, since the refusal is on record for readers outside the room."""
    return ActionRefused(
        "unsound-memory", f"The memory {memory} {why}.", f"See: cowitness memory show {memory}"
    )


def _divergent(message: str) -> ActionRefused:
    return ActionRefused("divergent-memory", message, "Read the status, and update your memory.")
