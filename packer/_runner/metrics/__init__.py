"""Reads trials' metrics, and stops trials early by them."""
