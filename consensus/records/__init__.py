"""Every kind of record. Importing this package is what registers them in `KINDS`."""

from cowitness.consensus.records import actions, admin, events, memory

__all__ = ["actions", "admin", "events", "memory"]
