"""Runs a job on a node that shares no disk with the driver."""
