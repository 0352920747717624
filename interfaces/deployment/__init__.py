"""A whole deployment from one file: reading it, applying it to the ledger, and running it."""
