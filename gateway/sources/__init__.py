"""Witnesses and oracles without code: a query, a URL or a tool in place of a program.

A `Source` is the settings of one, and makes a plain answerer of `ledger.judging`. For a database,
a URL, Prometheus or a tool that is a `Lookup`, which holds connections until it is closed.
"""

from cowitness.gateway.sources.lookup import Lookup
from cowitness.gateway.sources.source import Source

__all__ = ["Lookup", "Source"]
