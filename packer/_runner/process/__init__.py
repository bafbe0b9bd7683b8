"""Starts and ends trials' processes."""
