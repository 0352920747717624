"""Shared memory that notices contradictions."""
