"""The ledger behind HTTP. It holds the ledger's key and no principal's."""
