"""The name under which Snakemake finds sweeppack's executor."""

from packer._snakemake.executor import Executor, common_settings

__all__ = ["Executor", "common_settings"]
