"""``sweeppack import``: prints the manifest for another tool's sweep."""

import sys
from pathlib import Path

from packer._driver.checks import print_warning
from packer._importing import import_sweep


def print_manifest(file: Path) -> None:
    """Print the manifest to stdout, and what could not be carried over to stderr."""
    text, warnings = import_sweep(file)
    sys.stdout.buffer.write(text.encode())
    for warning in sorted(warnings):
        print_warning(warning)
