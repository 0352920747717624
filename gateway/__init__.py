"""Puts the gate before the tools of an agent that was not written for it.

The gateway, the proxy and the hook differ only in how a call reaches them. Each reads it as a
`ToolCall`, asks `Rules.gate_for` whether it is allowed, denied or gated, and hands a gated one to a
`Gatekeeper`.

A hook starts anew before every tool call, so `hook`, `rules` and `calls` import only a few small
modules. The ledger is imported with `gatekeeper`, once a rule needs it.
"""
