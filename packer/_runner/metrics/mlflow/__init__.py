"""Gives trials MLflow runs, and reads what they log."""
