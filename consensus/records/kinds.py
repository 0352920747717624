"""Every kind of record, by the subject that it is about. The rules match over these unions."""

from typing import get_args

from cowitness.consensus.records import actions, admin, events, memory, retention
from cowitness.consensus.records.base import Record

RegistryKind = (
    admin.Genesis
    | admin.Enrolment
    | admin.Rotation
    | admin.Revocation
    | admin.Enactment
    | admin.Successor
    | admin.Upgrade
)
ActionKind = (
    actions.Authorisation
    | actions.Outcome
    | actions.Refusal
    | actions.Release
    | actions.Request
    | actions.Approval
    | actions.Recheck
    | actions.Review
    | actions.Closure
)
DecisionKind = (
    events.Manifest
    | events.Reopening
    | events.ManifestReceipt
    | events.Recollection
    | events.Attestation
    | events.Failure
    | events.Placement
    | events.Brief
    | events.Finding
    | events.Resolution
    | events.Deadline
    | events.VerifierTimeout
    | events.Reconciliation
    | events.Escalation
    | events.Erasure
)
EventKind = DecisionKind | ActionKind
RetentionKind = retention.Retention | retention.RetentionLift
PairKind = memory.Link | memory.Settlement | memory.Lapse
MemoryKind = memory.Memory | memory.Check | memory.Deprecation | memory.MemoryErasure | PairKind

KINDS: dict[str, type[Record]] = {
    kind.payload_type(rulebook): kind
    for kind in get_args(
        RegistryKind | RetentionKind | EventKind | MemoryKind | memory.Room | actions.Hold
    )
    for rulebook in sorted(kind.rulebooks())
}
"""By payload type."""
