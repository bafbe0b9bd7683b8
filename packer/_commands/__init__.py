"""The commands that do not run a sweep, a file for each."""
