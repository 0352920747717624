"""Cosigners (c2sp.org/tlog-witness): outside parties that vouch for one history of a log."""

from cowitness.ledger.cosigning.client import CosignerAhead, latest_cosigned, request_cosignature
from cowitness.ledger.cosigning.cosigner import Cosigner
from cowitness.ledger.cosigning.state import Conflict, read_conflicts

__all__ = [
    "Conflict",
    "Cosigner",
    "CosignerAhead",
    "latest_cosigned",
    "read_conflicts",
    "request_cosignature",
]
