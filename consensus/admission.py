"""Which statements an event admits. Nothing here changes any state."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, cast

from cowitness.consensus import authorising, limits
from cowitness.consensus.entries import Entry, holds
from cowitness.consensus.files import Files
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import Authorisation, Outcome, Release
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import (
    Erasure,
    Finding,
    Manifest,
    Recollection,
    Resolution,
    Testimony,
)
from cowitness.consensus.registry import Principal, Registry
from cowitness.signing.errors import InvalidInput, Refused
from cowitness.signing.text import fold, quoted

if TYPE_CHECKING:
    from cowitness.consensus.dossier import Dossier


def check(dossier: Dossier, entry: Entry[Record], files: Files) -> None:
    registry = files.registry
    if holds(entry, Manifest):
        return _check_manifest(dossier, entry.record, registry)
    manifest = dossier.manifest
    if holds(entry, Erasure):
        registry.require(entry.record.by, "admin")
        return _check_not_erased(dossier)

    signer = registry.principal(entry.record.by)
    if signer.replaced_at > manifest.index:
        raise Refused(
            "key-too-new",
            f"An admin replaced the key of {quoted(signer.name)} after this event was opened.",
            hint="The new key counts only in events opened since.",
        )
    if manifest.record.orgs:
        _check_org(manifest.record, signer)
    if holds(entry, Authorisation):
        return authorising.check_authorisation(dossier, entry, files)
    if holds(entry, Outcome):
        return authorising.check_outcome(dossier, entry.record)

    _check_not_erased(dossier)
    if holds(entry, Release):
        _require_resolver(dossier, signer, registry)
        return authorising.check_release(dossier, entry, registry)
    if dossier.rulings:
        ruling = dossier.hearing(registry, entry.index).ruling
        if ruling and not ruling.fields:
            raise Refused("void", f"{quoted(dossier.event)} was ruled void.", "Open a new event.")
    if holds(entry, Testimony):
        return _check_testimony(dossier, entry.record, registry)
    if holds(entry, Finding):
        return _check_finding(dossier, entry.record, registry)
    if holds(entry, Resolution):
        _require_resolver(dossier, signer, registry)
        return _check_resolution(dossier, entry, registry)
    raise Refused("ledger-only", f"Only the ledger writes a {entry.record.kind}.")


class Blindfolds:
    """A batch can be made to fail, so within one a blind witness stays blind. Otherwise it could
    try out a claim, read the verdict off a refusal, and have said nothing.
    """

    def __init__(self) -> None:
        self._spoken: set[tuple[str, str]] = set()

    def note(self, record: Record, files: Files) -> None:
        """For an admitted record, before it is added."""
        if isinstance(record, Testimony):
            dossier = cast("Dossier", files.get(record.subjects()[0]))
            if dossier.is_blind_to(record.by):
                self._spoken.add((dossier.subject, record.by))

    def check(self, record: Record) -> None:
        if not isinstance(record, Testimony) and (record.subjects()[0], record.by) in self._spoken:
            raise Refused("blind", "Blind testimony is committed before its signer goes on.")


def check_evidence(record: Testimony, policy: ConsensusPolicy) -> None:
    needed = policy.require_evidence and isinstance(record, Recollection) and record.fields
    if needed and not record.evidence:
        raise Refused(
            "evidence-required",
            f"The claim is incomplete: the policy {quoted(policy.name)} requires evidence.",
            hint="Attest again with the file, URI or tool output that it rests on.",
        )


def check_verifier(dossier: Dossier, name: str, registry: Registry) -> None:
    _require(registry, dossier.policy, "verifier", name)
    manifest = dossier.manifest.record
    _check_org(manifest, registry.principal(name))
    if name in (manifest.by, *manifest.witnesses, *manifest.oracles):
        raise Refused("party-to-event", f"{quoted(name)} is a party, so it cannot verify.")


def _check_manifest(dossier: Dossier, manifest: Manifest, registry: Registry) -> None:
    policy = registry.policy(manifest.policy)
    parties = [_require(registry, policy, "opener", manifest.by)]
    if dossier.entries:
        raise Refused(
            "event-exists",
            f"{quoted(manifest.event)} is already open on other terms.",
            hint="Choose another event id.",
        )
    if manifest.policy != policy.name:
        raise Refused("bad-record", f"The policy's name is spelled {quoted(policy.name)}.")
    parties += [_require(registry, policy, "witness", name) for name in manifest.witnesses]
    parties += [_require(registry, policy, "oracle", name) for name in manifest.oracles]
    seen: set[str] = set()
    for name in (*manifest.witnesses, *manifest.oracles):
        if name in seen:
            raise Refused("listed-twice", f"{quoted(name)} is listed twice; each has one voice.")
        seen.add(name)
    if policy.panel and set(map(fold, policy.panel)) != set(map(fold, manifest.witnesses)):
        raise Refused(
            "wrong-panel",
            f"The policy {quoted(policy.name)} fixes the witnesses: "
            f"{quoted(', '.join(policy.panel), 400)}.",
        )
    if policy.require_oracle and not manifest.oracles:
        raise Refused(
            "oracle-required", f"The policy {quoted(policy.name)} needs an oracle.", "Name one."
        )
    for party in parties if manifest.orgs else ():
        _check_org(manifest, party)


def _check_testimony(dossier: Dossier, record: Testimony, registry: Registry) -> None:
    manifest = dossier.manifest
    role: Literal["witness", "oracle"] = "witness" if record.kind == "recollection" else "oracle"
    named = manifest.record.witnesses if role == "witness" else manifest.record.oracles
    if record.by not in named:
        raise Refused(
            f"not-a{'' if role == 'witness' else 'n'}-{role}",
            f"The manifest of {quoted(record.event)} names no {role} {quoted(record.by)}.",
        )
    registry.require(record.by, role)
    _check_same_manifest(dossier, record.manifest)
    check_evidence(record, dossier.policy)
    if len(dossier.words.get(record.by, ())) >= limits.STATEMENTS_PER_SPEAKER:
        raise InvalidInput(
            "too-many", f"One speaker may make {limits.STATEMENTS_PER_SPEAKER} statements an event."
        )
    if dossier.policy.blind and role == "witness":
        # A second, different claim is let in: it is equivocation, and costs its signer the vote.
        earlier = [word.record.fields for word in dossier.words.get(record.by, ())]
        if record.amends is not None or record.fields in earlier:
            raise Refused(
                "blind",
                "A witness who has spoken has seen the others, so its claim and evidence stand.",
                hint="If they were wrong, ask a person to rule on the event.",
            )
    if record.amends is not None:
        amended = dossier.word(record.amends)
        if amended is None or amended.record.by != record.by:
            raise Refused("nothing-to-amend", "An amendment names its signer's earlier statement.")
        if amended.depth >= limits.AMENDMENTS:
            raise InvalidInput("too-many", f"A claim may be amended {limits.AMENDMENTS} times.")


def _check_finding(dossier: Dossier, record: Finding, registry: Registry) -> None:
    check_verifier(dossier, record.by, registry)
    if dossier.brief is None or record.brief != dossier.brief.id:
        raise Refused("stale", "That is not the event's current brief.", "Fetch the brief again.")
    if record.claim and all(record.claim != claim for claim, _ in dossier.briefs[record.brief]):
        raise Refused("not-in-brief", "The finding upholds a claim that is not in the brief.")
    earlier = [
        each.record.result
        for each in dossier.findings
        if (each.record.by, each.record.brief) == (record.by, record.brief)
    ]
    # A verifier that was unable may come back once with a real finding.
    if earlier and (earlier != ["unable"] or record.result == "unable"):
        raise Refused("already-found", f"{quoted(record.by)} has answered this brief.")


def _check_resolution(dossier: Dossier, entry: Entry[Resolution], registry: Registry) -> None:
    record = entry.record
    _check_same_manifest(dossier, record.manifest)
    standing = dossier.ruling(registry, entry.index)
    if record.replaces != (standing and standing.id):  # invariant 1
        by = f"{quoted(standing.record.by)} has ruled" if standing else "No ruling stands"
        raise Refused(
            "stale",
            f"{by} on {quoted(record.event)}.",
            hint="Read the status. To overrule a ruling, resolve with --replace.",
        )
    if record.seen != dossier.hearing(registry, entry.index).testimony():
        raise Refused("stale", "The testimony changed since you read it.", "Read it again.")
    if record.accepts is not None:
        accepted = dossier.word(record.accepts)
        if accepted is None or accepted.claim is None or record.fields:
            raise Refused("no-such-claim", "A ruling accepts one claim that is on record.")
    if len(dossier.rulings) >= limits.RULINGS:
        raise InvalidInput("too-many", f"An event may have {limits.RULINGS} rulings.")


def _require_resolver(dossier: Dossier, signer: Principal, registry: Registry) -> None:
    _require(registry, dossier.policy, "resolver", signer.name)
    if not signer.human:
        raise Refused("not-human", f"{quoted(signer.name)} is an agent; this takes a person.")
    if dossier.is_blind_to(signer.name):
        raise Refused("blind", "A witness of a blind event speaks first.", "Attest or abstain.")


def _require(
    registry: Registry,
    policy: ConsensusPolicy,
    role: Literal["opener", "witness", "oracle", "verifier", "resolver"],
    name: str,
) -> Principal:
    principal = registry.require(name, role)
    if not policy.permits(role, name):
        raise Refused(
            "not-permitted",
            f"The policy {quoted(policy.name)} does not permit {quoted(name)} as {role}.",
        )
    return principal


def _check_org(manifest: Manifest, principal: Principal) -> None:
    if not manifest.admits(principal.org):
        raise Refused(
            "wrong-organisation",
            f"{quoted(principal.name)} is in none of the organisations this event is limited to.",
            hint="Everyone who takes part must be in one, the opener too.",
        )


def _check_same_manifest(dossier: Dossier, manifest: str) -> None:
    if manifest != dossier.manifest.id:
        raise Refused("wrong-manifest", "The statement was signed for another manifest.")


def _check_not_erased(dossier: Dossier) -> None:
    if dossier.erased:
        raise Refused("erased", f"The content of {quoted(dossier.event)} was erased.")
