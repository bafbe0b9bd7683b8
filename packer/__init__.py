"""sweeppack: pack the trials of a sweep onto shared GPUs.

The names in ``__all__`` are the public Python interface. Modules that start with an
underscore may change in any release.
"""

from packer._assets import asset as _asset

__all__ = ["WORKFLOW"]

WORKFLOW: str = str(_asset("workflow/rules/sweep.smk"))
"""The sweep's Snakemake rules, for ``include: packer.WORKFLOW`` in a Snakefile."""
