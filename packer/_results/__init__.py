"""Reads and ranks what is in a sweep's result folder."""

from packer._results.folder import ResultFolder
from packer._results.jobs import JobFolder
from packer._results.outcome import Outcome
from packer._results.ranking import best_of, ranked, score_of
from packer._results.summary import setting_rows, summary_rows, tables

__all__ = [
    "JobFolder",
    "Outcome",
    "ResultFolder",
    "best_of",
    "ranked",
    "score_of",
    "setting_rows",
    "summary_rows",
    "tables",
]
