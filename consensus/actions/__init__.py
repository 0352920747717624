"""The gate before an action: requests, approvals, attempts, and the checks on each."""
