"""File to trials."""

from packer._manifest.command import Command
from packer._manifest.load import load
from packer._manifest.nodes import misfit_problems

__all__ = ["Command", "load", "misfit_problems"]
