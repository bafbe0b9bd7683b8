"""Reads a manifest, checks it, and expands it into trials."""

from packer._manifest.command import Command
from packer._manifest.load import FlawedManifest, load
from packer._manifest.nodes import misfit_problems

__all__ = ["Command", "FlawedManifest", "load", "misfit_problems"]
