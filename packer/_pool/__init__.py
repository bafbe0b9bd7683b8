"""Python functions as trials. It writes a manifest, and the usual workflow does the rest."""

from packer._pool.pool import Pool

__all__ = ["Pool"]
