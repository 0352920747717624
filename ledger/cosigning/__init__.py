"""Cosigners (c2sp.org/tlog-witness): outside parties that vouch for one history of a log."""
