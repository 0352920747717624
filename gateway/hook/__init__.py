"""The hook that a coding agent's host runs before and after each tool call.

`answering` reads the host's message and judges it by the rules. It takes a gated call to the
gateway (`remote`), or to a ledger for which it has a key (`local`).

A process starts for every call, so these modules import little, and nothing that Windows lacks.
"""
