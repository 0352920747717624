"""Relays MCP between a client and a server, for `cowitness proxy` and for the gateway.

`relay` holds back gated calls, and passes all else to a `link`, which pairs answers with requests.
`outcomes` records how the calls end, `tasks` stands in for a server that has no tasks, and `offer`
changes what the client is told that the server has.
"""
