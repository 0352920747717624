"""Puts the gate before the tools of an agent that was not written for it.

A hook runs before every tool call, so `hook`, `hosts`, `rules`, `templates` and `calls` import
only a few small modules. The ledger comes in with `gatekeeper`, once a rule needs it.
"""
