"""The ledger, its action gate and its audit."""

from cowitness.ledger.asynchronous import AsyncLedger
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.briefs import Brief, BriefClaim
from cowitness.ledger.evidence import Evidence
from cowitness.ledger.explaining import Step
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.verbs.actions import Permit
from cowitness.ledger.verbs.auditing import verify_export
from cowitness.ledger.verbs.gating import current_permit
from cowitness.ledger.views import Receipt, Status
from cowitness.signing.errors import (
    ActionRefused,
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)

__all__ = [
    "ActionRefused",
    "AsyncLedger",
    "AuditReport",
    "Brief",
    "BriefClaim",
    "CowitnessError",
    "Evidence",
    "InvalidInput",
    "Ledger",
    "NotFound",
    "Permit",
    "Receipt",
    "Refused",
    "Status",
    "Step",
    "Unavailable",
    "VerificationFailed",
    "current_permit",
    "verify_export",
]
