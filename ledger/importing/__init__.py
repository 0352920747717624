"""Imports testimony from CSV, TSV, JSON Lines and xlsx files."""

from cowitness.ledger.importing.importer import ImportReport, import_files
from cowitness.ledger.importing.options import ImportOptions

__all__ = ["ImportOptions", "ImportReport", "import_files"]
