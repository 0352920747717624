"""Telling people of escalations and memory conflicts, from the log."""
