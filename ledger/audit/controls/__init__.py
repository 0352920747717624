"""Finds audit exceptions: what the rules allowed, but an auditor should ask about."""
