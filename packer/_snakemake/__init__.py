"""Runs a sweep through Snakemake."""
