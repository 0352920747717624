"""Imports testimony, and reconciles actions, from CSV, TSV, JSON and xlsx files."""

from cowitness.ledger.importing.importer import ImportReport, import_files
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.reconciling import Discrepancy, Reconciled, reconcile

__all__ = [
    "Discrepancy",
    "ImportOptions",
    "ImportReport",
    "Reconciled",
    "import_files",
    "reconcile",
]
