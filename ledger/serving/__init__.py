"""The API for services that run beside a ledger: the server, the notifier and others.

| To | Use |
|---|---|
| Answer clients with signed entries and proofs | `ServedLedger`, `ROUTES` and `messages` |
| Append what clients send | `read_batch`, then `ServedLedger.append` |
| Tell who is reading | `open_token`, then `ServedLedger.reader` |
| Issue, check and revoke the gateway's tokens | `BearerTokens` |
| Sign people in, and have their browsers sign | `Passkeys` |
| Keep people signed in to a hosted console | `ConsoleSessions` |
| Send each notice of the log once, in order | `Deliverer`, with a `Destination` and `TOPICS` |
| Open events for a source that repeats itself | `check_can_open` and `open_once` |
| Answer a witness's events side by side | `AnswerPool`, with `Ledger.answer_if_waiting` |
| Make the registry match a file | `Roster`, for `Ledger.differences` and `Ledger.apply_roster` |
| Cosign other teams' ledgers | `Cosigner` |

It is for this project's own interfaces, and changes with them.
"""

from cowitness.ledger.cosigning.protocol import MAX_BODY_BYTES, SIZE_CONTENT_TYPE, WrongOldSize
from cowitness.ledger.judging.answering import AnsweringRole
from cowitness.ledger.judging.following import AnswerPool
from cowitness.ledger.remote import messages
from cowitness.ledger.remote.tokens import ReadToken, open_token
from cowitness.ledger.remote.wire import BATCH_SCHEMA, STATEMENTS, WRITE_BYTES, read_batch
from cowitness.ledger.roster import Difference, Member, Roster, differences_from_new_ledger
from cowitness.ledger.serving.bearers import TOKEN_PREFIX, BearerTokens, ConsoleSessions, TokenInfo
from cowitness.ledger.serving.cosigner import Cosigner, read_conflicts, read_logs
from cowitness.ledger.serving.delivery import Deliverer, DeliveryRound
from cowitness.ledger.serving.notices import (
    SEND_SECONDS,
    Audience,
    Destination,
    Gone,
    NotDelivered,
    Notice,
)
from cowitness.ledger.serving.opening import check_can_open, open_once
from cowitness.ledger.serving.passkeys import InvitationState, Passkeys, SignedIn
from cowitness.ledger.serving.served import ROUTES, ServedLedger, Write
from cowitness.ledger.serving.topics import DEFAULT_TOPICS, IN_DOUBT, TOPICS

__all__ = [
    "BATCH_SCHEMA",
    "DEFAULT_TOPICS",
    "IN_DOUBT",
    "MAX_BODY_BYTES",
    "ROUTES",
    "SEND_SECONDS",
    "SIZE_CONTENT_TYPE",
    "STATEMENTS",
    "TOKEN_PREFIX",
    "TOPICS",
    "WRITE_BYTES",
    "AnswerPool",
    "AnsweringRole",
    "Audience",
    "BearerTokens",
    "ConsoleSessions",
    "Cosigner",
    "Deliverer",
    "DeliveryRound",
    "Destination",
    "Difference",
    "Gone",
    "InvitationState",
    "Member",
    "NotDelivered",
    "Notice",
    "Passkeys",
    "ReadToken",
    "Roster",
    "ServedLedger",
    "SignedIn",
    "TokenInfo",
    "Write",
    "WrongOldSize",
    "check_can_open",
    "differences_from_new_ledger",
    "messages",
    "open_once",
    "open_token",
    "read_batch",
    "read_conflicts",
    "read_logs",
]
