"""Watches what trials use, and why they fail."""
