"""The ledger, its action gate and its audit."""

from cowitness.common.errors import (
    ActionRefused,
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.ledger.asynchronous import AsyncBatch, AsyncLedger
from cowitness.ledger.audit.findings import AuditException, AuditReport, ProvenEvent
from cowitness.ledger.backend import Changes
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.gate.blocks import Gate, current_permit
from cowitness.ledger.gate.conditions import CheckedConditions, Conditions, recorded_arguments
from cowitness.ledger.gate.permits import GateCall, Permit, Waiting
from cowitness.ledger.gate.unchecked import require_checked
from cowitness.ledger.judging.answering import Answered
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.results.briefs import Brief, BriefClaim
from cowitness.ledger.results.explain import Step
from cowitness.ledger.results.requests import RequestStory
from cowitness.ledger.results.retention import Erased, Mention, RetentionRule
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.results.views import (
    Action,
    Allowed,
    ApprovalRequest,
    Backup,
    CallAnswer,
    ClockCheck,
    Comparison,
    Cosigning,
    FindingInfo,
    Invited,
    KeyInfo,
    LogEntry,
    Loss,
    Opened,
    PolicyTrial,
    PrincipalInfo,
    Receipt,
    RefusedAction,
    RefusedEntry,
    Restored,
    Revoked,
    Rotated,
    Said,
    Speaker,
    Status,
    Succession,
    Terms,
    TriedCall,
    UngatedCall,
    Upgraded,
    WitnessRecord,
)
from cowitness.ledger.verbs.auditing import open_and_verify, verify_export
from cowitness.ledger.verbs.batch import Batch, EventOptions
from cowitness.ledger.verbs.policies import PolicyVersion
from cowitness.ledger.verbs.snapshots import Snapshot

__all__ = [
    "Action",
    "ActionRefused",
    "Allowed",
    "Answered",
    "ApprovalRequest",
    "AsyncBatch",
    "AsyncLedger",
    "AuditException",
    "AuditReport",
    "Backup",
    "Batch",
    "Brief",
    "BriefClaim",
    "CallAnswer",
    "Changes",
    "CheckedConditions",
    "ClockCheck",
    "Comparison",
    "Conditions",
    "Cosigning",
    "CowitnessError",
    "Erased",
    "EventFilter",
    "EventOptions",
    "Evidence",
    "FindingInfo",
    "Gate",
    "GateCall",
    "InvalidInput",
    "Invited",
    "KeyInfo",
    "Ledger",
    "LogEntry",
    "Loss",
    "Mention",
    "NotFound",
    "Opened",
    "Permit",
    "PolicyTrial",
    "PolicyVersion",
    "PrincipalInfo",
    "ProvenEvent",
    "Receipt",
    "Refused",
    "RefusedAction",
    "RefusedEntry",
    "RequestStory",
    "Restored",
    "RetentionRule",
    "Revoked",
    "Rotated",
    "Said",
    "Snapshot",
    "Speaker",
    "Status",
    "Step",
    "Succession",
    "Terms",
    "TriedCall",
    "Unavailable",
    "UngatedCall",
    "Upgraded",
    "VerificationFailed",
    "Waiting",
    "WitnessRecord",
    "current_permit",
    "open_and_verify",
    "recorded_arguments",
    "require_checked",
    "verify_export",
]
