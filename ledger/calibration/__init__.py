"""Fits a weighted policy to past claims and truths. Fitting needs the `calibrate` extra."""

from cowitness.ledger.calibration.cases import Case, History, cases_from_files, cases_from_ledger
from cowitness.ledger.calibration.entry import calibrate, write_plot
from cowitness.ledger.calibration.entry import check_plot as check_plot
from cowitness.ledger.calibration.entry import check_request as check_request
from cowitness.ledger.calibration.entry import find_base as find_base
from cowitness.ledger.calibration.report import Calibration, Report, TargetUnmet, describe

__all__ = [
    "Calibration",
    "Case",
    "History",
    "Report",
    "TargetUnmet",
    "calibrate",
    "cases_from_files",
    "cases_from_ledger",
    "describe",
    "write_plot",
]
