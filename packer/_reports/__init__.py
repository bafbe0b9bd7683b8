"""Shows plans, progress and results, in the terminal and as HTML pages."""

from packer._reports.closing import closing_lines
from packer._reports.progress import Display, solving
from packer._reports.review import print_review
from packer._reports.terminal import say, shown

__all__ = ["Display", "closing_lines", "print_review", "say", "shown", "solving"]
