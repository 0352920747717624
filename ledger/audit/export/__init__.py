"""Writes and reads the files of an export and of a proof. `specs/export.md` describes them."""
