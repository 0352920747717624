"""The ledger, the action gate and the audit."""
