"""The rules for actions on an event: requests, approvals, authorisations and outcomes."""
