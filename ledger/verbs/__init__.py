"""The verbs of `Ledger`, one group to a file."""
