"""`Ledger`, which has every verb."""

from cowitness.ledger.verbs.admin import Administration
from cowitness.ledger.verbs.approvals import Approving
from cowitness.ledger.verbs.asking import AskingAll
from cowitness.ledger.verbs.auditing import Auditing
from cowitness.ledger.verbs.following import Following
from cowitness.ledger.verbs.gating import Gating
from cowitness.ledger.verbs.joining import Joining
from cowitness.ledger.verbs.operations import Operations
from cowitness.ledger.verbs.policies import Policies
from cowitness.ledger.verbs.retention import Retaining
from cowitness.ledger.verbs.rounds import Rounds
from cowitness.ledger.verbs.upgrading import Upgrading


class Ledger(
    Administration,
    Approving,
    AskingAll,
    Auditing,
    Following,
    Gating,
    Joining,
    Operations,
    Policies,
    Retaining,
    Rounds,
    Upgrading,
):
    """One handle serves any number of threads. Every write is durable when its call returns.

    A verb's `by` is the principal who signs or reads. Beside the codes that it names, any verb may
    raise `unknown-principal`, `missing-role`, `revoked`, `no-private-key`, `bad-record`,
    `too-large`, `VerificationFailed` or `Unavailable`, which for a signer is `signer-failed`,
    `signer-timeout` or `wrong-signer`. One that takes an event raises `unknown-event` if that is
    absent or hidden, and `erased` if it needs the erased content. On a ledger of an earlier
    rulebook, one that writes raises `needs-upgrade`.
    """
