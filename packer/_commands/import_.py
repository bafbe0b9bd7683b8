"""``sweeppack import``: prints the manifest for another tool's sweep."""

import sys
from pathlib import Path

from packer._importing import import_sweep
from packer._reports import say


def print_manifest(file: Path) -> None:
    """Print the manifest to stdout, and what could not be carried over to stderr."""
    text, warnings = import_sweep(file)
    sys.stdout.buffer.write(text.encode())
    for warning in sorted(warnings):
        say(f"{warning.where}: warning: {warning.cause}; {warning.fix}", "yellow", stderr=True)
