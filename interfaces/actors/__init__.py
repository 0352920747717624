"""Runs a command behind the gate: once for `run`, and on each verdict for an actor."""
