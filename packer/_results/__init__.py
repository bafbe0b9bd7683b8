"""The result folder's format, as the driver reads and writes it."""

from packer._results.folder import Outcome, ResultFolder
from packer._results.jobs import JobFolder
from packer._results.summary import ranked, summary_text

__all__ = ["JobFolder", "Outcome", "ResultFolder", "ranked", "summary_text"]
