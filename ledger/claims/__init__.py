"""Prepares a caller's claim and evidence for signing: normal forms, documents and digests."""
