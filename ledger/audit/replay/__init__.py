"""Replays an untrusted log under the rulebook, into a copy that the auditor can rely on."""
