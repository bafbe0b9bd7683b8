"""Reads the node's GPUs, and shares them between trials."""
