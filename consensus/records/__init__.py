"""Every kind of record. Importing this package is what registers them in `KINDS`."""

from cowitness.consensus.records import actions, admin, events, memory  # noqa: F401
