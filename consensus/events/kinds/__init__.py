"""One class for each kind of record about an event: when it is admitted, what it changes, what
the ledger must write after it, and how it is explained.
"""

from cowitness.consensus.events.kinds import (  # noqa: F401 (each class registers itself)
    attempts,
    disputes,
    oversight,
    receipts,
    rounds,
    testimony,
)
