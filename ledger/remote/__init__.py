"""A ledger behind a server, which is trusted for nothing."""
