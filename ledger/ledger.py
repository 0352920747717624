"""The ledger as a program sees it."""

from cowitness.ledger.verbs.admin import Administration
from cowitness.ledger.verbs.auditing import Auditing
from cowitness.ledger.verbs.gating import Gating
from cowitness.ledger.verbs.judging import Judging
from cowitness.ledger.verbs.operations import Operations


class Ledger(Administration, Auditing, Judging, Gating, Operations):
    """One handle serves any number of threads. Every write is durable when its call returns."""
